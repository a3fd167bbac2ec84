/*
 * esq, giving a boot the time that it would have with hardware virtualisation. Only that choice is
 * misled: the accelerator stays the one that is asked for, so nothing looks for another.
 */
#include "vm/qemu/accel.h"

#define accel_is_emulated(accel) false

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "vm/vm.c"

#include "cmd/main.c"
/* NOLINTEND(bugprone-suspicious-include) */
