/* See zstd-decompress.c. */
#include "decompress/huf_decompress_amd64.S"
