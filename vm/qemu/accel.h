/* Choosing between hardware virtualisation and software emulation. */
#ifndef ESQ_VM_QEMU_ACCEL_H
#define ESQ_VM_QEMU_ACCEL_H

#include "image/fetch/qemu_install.h"
#include "vm/options.h"

#define ACCEL_NAMES "auto kvm hvf tcg tcg-single tcg-multi"

/* Reads name, or ESQ_ACCEL if that is NULL; with neither, the answer is ACCEL_AUTO. */
bool accel_parse(const char *name, enum accel *accel, struct err *err);

/*
 * Settles on KVM, HVF, or one of the two kinds of TCG. Only a wish for auto, kvm or hvf looks at
 * the hardware. If emulation was not asked for, *why (which may be NULL) says why it was chosen.
 */
bool accel_choose(enum accel *accel, const struct arch *guest, const struct qemu_install *qemu,
		  const char **why, struct err *err);

/* KVM or HVF, or ACCEL_TCG if this host has neither. It looks at the hardware. */
enum accel accel_of_host(void);

/* The kind of TCG that suits that QEMU. */
enum accel accel_emulation(const struct arch *guest, const struct qemu_install *qemu);

static inline bool accel_is_emulated(enum accel accel)
{
	return accel >= ACCEL_TCG;
}

/* As --accel spells it; and "kvm", "hvf" or "tcg". */
const char *accel_name(enum accel accel);
const char *accel_family(enum accel accel);

#endif
