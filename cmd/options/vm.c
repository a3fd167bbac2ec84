#include "cmd/options/vm.h"

#include "vm/qemu/accel.h"

const struct opt_group store_option_group = {
	.title = "Cache and downloads",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "cache-dir", 0, "DIR", "Keep downloads and warm snapshots here",
			  COMPLETE_DIRECTORY },
			{ "index-url", 0, "URL",
			  "Download from this package index, not from PyPI" },
			{ "quicksand-index", 0, "URL",
			  "Download Ubuntu and the overlays from this index" },
			{ "wheel-dir", 0, "DIR", "Take the wheels from this folder, offline",
			  COMPLETE_DIRECTORY },
			{ 0 },
		},
};

const struct opt_group machine_option_group = {
	.title = "Machine",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "arch", 0, "CPU", "The guest's CPU; one unlike the host's is emulated",
			  .choices = ARCH_NAMES },
			{ "cpus", 0, "N", "Virtual CPUs (default 2)" },
			{ "memory", 'm', "SIZE", "Memory, such as 2048 (MiB) or 2G (default 1G)" },
			{ "disk-size", 0, "SIZE", "Size of the sparse disk (default 32G)" },
			{ "accel", 0, "KIND", "How to run the CPUs (default auto, or ESQ_ACCEL)",
			  .choices = ACCEL_NAMES },
			{ "init", 0, "WHOSE", "Run the image's own init, or esq's (default auto)",
			  .choices = "auto image esq" },
			{ "display", 0, NULL,
			  "Add a screen, a keyboard and a mouse for esq desktop" },
			{ "enable-display", 0, NULL, "The same, as Quicksand spells it" },
			{ "boot-timeout", 0, "SECONDS", "Give up on a boot after this long" },
			{ 0 },
		},
};

const struct opt_group image_option_group = {
	.title = "Image",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "image", 0, "IMAGE", "An image or a save to start from (default alpine)",
			  COMPLETE_DIRECTORY },
			{ "packages", 0, "LIST", "Install these first, once, such as git,nodejs" },
			{ "run", 0, "SCRIPT", "Then run this script, once", COMPLETE_FILE },
			{ "mirror", 0, "URL", "Take the packages from this apk or apt mirror" },
			{ "mirror-key", 0, "FILE", "Trust this key for the mirror's signature",
			  COMPLETE_FILE },
			{ "base-version", 0, "VERSION",
			  "Use this release of Quicksand's image, as an old save may need" },
			{ "parent", 0, "RELEASE",
			  "Lay Quicksand's overlay over this one, such as ubuntu@0.10.0" },
			{ "sha256", 0, "HASH",
			  "What the image's wheel must hash to; IMAGE=HASH for a parent" },
			{ 0 },
		},
};

struct store_options store_options_from_args(const struct args *args)
{
	return (struct store_options){
		.cache_dir = args_value(args, "cache-dir"),
		.index_url = args_value(args, "index-url"),
		.wheel_dir = args_value(args, "wheel-dir"),
		.base_version = args_value(args, "base-version"),
		.arch = args_value(args, "arch"),
		.quicksand_index = args_value(args, "quicksand-index"),
		.sha256 = args_values(args, "sha256"),
		.parents = args_values(args, "parent"),
	};
}

const struct opt *vm_option_given(const struct args *args)
{
	for (size_t i = 0; i < args->given_count; i++)
		if (args->given[i].group && args->given[i].group->makes_vm)
			return args->given[i].opt;
	return NULL;
}

bool refuse_vm_option(const char *option, const char *name, struct err *err)
{
	err_set(err, ERR_USAGE, "--%s is for a new VM, but '%s' names one that exists", option,
		name);
	return err_hint(err, "leave out one or the other");
}
