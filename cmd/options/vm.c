#include "cmd/options/vm.h"

#include "image/qcow2.h"
#include "util/text.h"
#include "vm/qemu/accel.h"

#define MAX_CPUS 64
#define MIN_MEMORY_MIB 256
#define MAX_MEMORY_MIB 65536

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
			{ "memory", 0, "SIZE", "Memory, such as 2048 (MiB) or 2G (default 1G)" },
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

static bool read_size(const struct args *args, const char *name, uint64_t min_mib, uint64_t max_mib,
		      uint64_t *mib, struct err *err)
{
	const char *text = args_value(args, name);

	if (!text || (parse_size_mib(text, mib) && *mib >= min_mib && *mib <= max_mib))
		return true;
	err_set(err, ERR_INVALID, "--%s takes a size from %s to %s, not '%s'", name,
		format_size(min_mib * MIB).text, format_size(max_mib * MIB).text, text);
	return err_hint(err, "write it as 2048 (MiB) or 2G");
}

static bool read_init(const char *text, enum init_choice *init, struct err *err)
{
	static const char *const names[] = {
		[INIT_AUTO] = "auto", [INIT_IMAGE] = "image", [INIT_ESQ] = "esq"
	};

	for (*init = INIT_AUTO; *init < ARRAY_SIZE(names); ++*init)
		if (!text || streq(text, names[*init]))
			return true;
	err_set(err, ERR_INVALID, "--init takes auto, image or esq, not '%s'", text);
	return err_hint(err, "--init image runs the image's systemd or OpenRC");
}

static bool read_machine(struct vm_options *options, const struct args *args, struct err *err)
{
	uint64_t cpus = options->cpus, memory_mib = options->memory_mib;

	if (!args_uint(args, "cpus", 1, MAX_CPUS, &cpus, err) ||
	    !read_size(args, "memory", MIN_MEMORY_MIB, MAX_MEMORY_MIB, &memory_mib, err) ||
	    !read_size(args, "disk-size", 1, QCOW2_MAX_BYTES / MIB, &options->disk_mib, err) ||
	    !args_seconds(args, "boot-timeout", &options->boot_timeout_ms, err))
		return false;
	options->display = args_flag(args, "display") || args_flag(args, "enable-display");
	options->cpus = (unsigned)cpus;
	options->memory_mib = (unsigned)memory_mib;
	return true;
}

bool image_options_from_args(struct vm_options *options, const struct args *args, struct err *err)
{
	*options = VM_OPTIONS_DEFAULT;
	options->store = store_options_from_args(args);
	options->image = args_value(args, "image");
	options->recipe = (struct recipe_options){
		.packages = args_values(args, "packages"),
		.mirror = args_value(args, "mirror"),
		.mirror_key = args_value(args, "mirror-key"),
		.script = args_value(args, "run"),
	};
	return accel_parse(args_value(args, "accel"), &options->accel, err) &&
	       read_init(args_value(args, "init"), &options->init, err) &&
	       network_options_from_args(&options->network, args, err);
}

bool vm_options_from_args(struct vm_options *options, const struct args *args, struct err *err)
{
	return image_options_from_args(options, args, err) && read_machine(options, args, err) &&
	       mount_options_from_args(&options->mounts, args, err);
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
