import { GUEST } from "./addresses.js";

export const ETHERNET_HEADER = 14;
export const IP_HEADER = 20;
export const EtherType = { ipv4: 0x0800, arp: 0x0806 } as const;
export const IpProtocol = { icmp: 1, tcp: 6, udp: 17 } as const;
export const TcpFlag = { fin: 1, syn: 2, rst: 4, ack: 16 } as const;
/** How every ARP message for IPv4 over Ethernet begins, up to its operation's last byte. */
export const ARP_PREFIX = Buffer.from("00010800060400", "hex");
const ARP_SIZE = 28;
const ECHO_REQUEST = 8;

/** A whole IPv4 packet from the guest. */
export interface Packet {
  kind: "tcp" | "udp" | "ping";
  /** The frame, without what trails the packet. */
  frame: Buffer;
  /** What follows the IP header. */
  segment: Buffer;
  /** The destination. A ping has port 0. */
  address: number;
  port: number;
  /** Of TCP, or else 0. */
  flags: number;
}

export interface ArpRequest {
  kind: "arp";
  address: number;
}

/**
 * Reads a hostile frame. Whatever the stack could read differently from us is not understood: fragments
 * (which a 65,520-byte MTU never needs), IP options, VLAN tags, other protocols and other senders.
 */
export function readFrame(frame: Buffer): Packet | ArpRequest | undefined {
  if (frame.length < ETHERNET_HEADER + IP_HEADER) return undefined;
  const [type, body] = [frame.readUInt16BE(12), frame.subarray(ETHERNET_HEADER)];
  if (type === EtherType.arp) {
    const isRequest = body.length >= ARP_SIZE && ARP_PREFIX.compare(body, 0, 7) === 0 && body[7] === 1;
    return isRequest ? { kind: "arp", address: body.readUInt32BE(24) } : undefined;
  }
  const size = body.readUInt16BE(2);
  const isFragment = (body.readUInt16BE(6) & 0x3fff) !== 0;
  if (type !== EtherType.ipv4 || body[0] !== 0x45 || isFragment) return undefined;
  if (size > body.length || size < IP_HEADER + 8 || body.readUInt32BE(12) !== GUEST) return undefined;

  const segment = body.subarray(IP_HEADER, size);
  const packet = (kind: Packet["kind"], port: number, flags = 0): Packet => {
    const address = body.readUInt32BE(16);
    return { kind, frame: frame.subarray(0, ETHERNET_HEADER + size), segment, address, port, flags };
  };
  const port = segment.readUInt16BE(2);
  switch (body[9]) {
    case IpProtocol.icmp:
      return segment[0] === ECHO_REQUEST ? packet("ping", 0) : undefined;
    case IpProtocol.udp:
      return segment.readUInt16BE(4) === segment.length ? packet("udp", port) : undefined;
    case IpProtocol.tcp: {
      const header = segment.length < 20 ? 0 : tcpHeaderSize(segment);
      return header >= 20 && header <= segment.length ? packet("tcp", port, segment[13]) : undefined;
    }
    default:
      return undefined;
  }
}

export function tcpHeaderSize(segment: Buffer): number {
  return (segment.readUInt8(12) >> 4) * 4;
}
