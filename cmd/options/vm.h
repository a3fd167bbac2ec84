/* The options that are the same wherever a VM is made. */
#ifndef ESQ_CMD_OPTIONS_VM_H
#define ESQ_CMD_OPTIONS_VM_H

#include "cmd/cli/command.h"
#include "cmd/options/mounts.h"
#include "cmd/options/network.h"
#include "vm/options.h"

/* --cache-dir, --index-url, --wheel-dir. */
extern const struct opt_group store_option_group;
struct store_options store_options_from_args(const struct args *args);

/* For a command that names an image and makes no VM. */
/* clang-format off */
#define ARCH_OPTION \
	{ "arch", 0, "CPU", "Take the image for this CPU, not the host's", .choices = ARCH_NAMES }
/* clang-format on */

/* --arch, --cpus, --memory, --disk-size, --accel, --init, --boot-timeout. */
extern const struct opt_group machine_option_group;

/* --image, --packages and what goes with them. */
extern const struct opt_group image_option_group;

/* For the groups of a command that makes a VM. */
#define VM_OPTION_GROUPS \
	&image_option_group, &network_option_group, &machine_option_group, &mount_option_group, \
		&mount_pattern_option_group, &store_option_group

/* The first option given that only a new VM can honour, or NULL. */
const struct opt *vm_option_given(const struct args *args);

/* For such an option beside the name of a sandbox. Returns false. */
bool refuse_vm_option(const char *option, const char *name, struct err *err);

#endif
