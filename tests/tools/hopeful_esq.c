/*
 * esq on a host that seems to have hardware virtualisation, which QEMU then cannot use. It names
 * HVF, which no QEMU for Linux has, so that nothing comes near /dev/kvm.
 */
#include "util/os.h"

#define os_hardware_accelerator(why) "hvf"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "vm/qemu/accel.c"

#include "cmd/main.c"
/* NOLINTEND(bugprone-suspicious-include) */
