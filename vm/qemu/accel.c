#include "vm/qemu/accel.h"

#include "util/os.h"
#include "util/text.h"

static const char *const names[] = {
	[ACCEL_AUTO] = "auto",
	[ACCEL_KVM] = "kvm",
	[ACCEL_HVF] = "hvf",
	[ACCEL_TCG] = "tcg",
	[ACCEL_TCG_SINGLE] = "tcg-single",
	[ACCEL_TCG_MULTI] = "tcg-multi",
};

const char *accel_name(enum accel accel)
{
	return names[accel];
}

const char *accel_family(enum accel accel)
{
	return names[accel_is_emulated(accel) ? ACCEL_TCG : accel];
}

bool accel_parse(const char *name, enum accel *accel, struct err *err)
{
	const char *source = name ? "--accel" : "ESQ_ACCEL";

	if (!name)
		name = getenv("ESQ_ACCEL");
	if (!name || !*name)
		name = "auto";
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (streq(name, names[i])) {
			*accel = (enum accel)i;
			return true;
		}
	}
	err_set(err, ERR_INVALID, "%s names no accelerator: '%s'", source, name);
	return err_hint(err, "choose one of: " ACCEL_NAMES);
}

enum accel accel_emulation(const struct arch *guest, const struct qemu_install *qemu)
{
	return qemu->version >= guest->first_safe_multi_tcg ? ACCEL_TCG_MULTI : ACCEL_TCG_SINGLE;
}

static enum accel named_or_tcg(const char *hardware)
{
	return !hardware ? ACCEL_TCG : streq(hardware, "kvm") ? ACCEL_KVM : ACCEL_HVF;
}

enum accel accel_of_host(void)
{
	return named_or_tcg(os_hardware_accelerator(&(const char *){ NULL }));
}

bool accel_choose(enum accel *accel, const struct arch *guest, const struct qemu_install *qemu,
		  const char **why, struct err *err)
{
	const char *reason = NULL;

	if (!accel_is_emulated(*accel)) {
		reason = "the image is for another CPU";

		const char *hardware =
			guest == arch_host() ? os_hardware_accelerator(&reason) : NULL;

		if (*accel != ACCEL_AUTO && !(hardware && streq(hardware, names[*accel]))) {
			err_set(err, ERR_INVALID, "cannot use %s: %s", names[*accel],
				hardware ? "it is for another system" : reason);
			return err_hint(err, "use --accel tcg for software emulation");
		}
		*accel = named_or_tcg(hardware);
	}
	if (*accel == ACCEL_TCG)
		*accel = accel_emulation(guest, qemu);
	if (why)
		*why = accel_is_emulated(*accel) ? reason : NULL;
	return true;
}
