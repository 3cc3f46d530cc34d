#pragma once

// Include this in place of <linux/kvm.h>. Some versions of the kernel's headers put an empty struct
// before each flexible array. In C++ that takes space, which changes the numbers of KVM's calls.
#include <linux/stddef.h>
#undef __DECLARE_FLEX_ARRAY
#define __DECLARE_FLEX_ARRAY(Type, name) Type name[0]
#include <linux/kvm.h>

// Headers before Linux 5.17 lack these, and a kernel that lacks them says so when asked.
#ifndef KVM_CAP_XSAVE2
#define KVM_CAP_XSAVE2 208
#define KVM_GET_XSAVE2 _IOR(KVMIO, 0xcf, struct kvm_xsave)
#endif

static_assert(sizeof(kvm_cpuid2) == 8 && sizeof(kvm_msrs) == 8 && sizeof(kvm_msr_list) == 4);
