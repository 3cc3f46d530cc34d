#pragma once

// Include this in place of <linux/kvm.h>. Some versions of the kernel's headers put an empty struct
// before each flexible array. In C++ that takes space, which changes the numbers of KVM's calls.
#include <linux/stddef.h>
#undef __DECLARE_FLEX_ARRAY
#define __DECLARE_FLEX_ARRAY(Type, name) Type name[0]
#include <linux/kvm.h>

static_assert(sizeof(kvm_cpuid2) == 8 && sizeof(kvm_msrs) == 8 && sizeof(kvm_msr_list) == 4);
