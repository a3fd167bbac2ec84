#include "cmd/image/image.h"

#include "cmd/options/config.h"
#include "cmd/options/spec.h"
#include "image/qcow2.h"
#include "vm/build/import.h"

#define MIN_DISK_MIB 1024

static const struct {
	const char *option, *why, *hint;
} without_meaning[] = {
	{ "kernel-url", "esq's guests need virtio-serial and FUSE, and boot their base's kernel",
	  "leave it out" },
	{ "ssh-public-key", "the image runs no SSH server",
	  "leave it out, and use `esq shell`, `esq exec` and `esq cp`" },
	{ "sdk-sketch", "the image is not for SmolVM's SDK",
	  "leave it out; `esq serve` has an API" },
	{ "print-sdk-sketch", "the image is not for SmolVM's SDK", "`esq serve` has an API" },
};

static bool refuse_meaningless(const struct args *args, struct err *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(without_meaning); i++) {
		if (!args_flag(args, without_meaning[i].option))
			continue;
		err_set(err, ERR_USAGE, "sbx's --%s has no meaning here: %s",
			without_meaning[i].option, without_meaning[i].why);
		return err_hint(err, "%s", without_meaning[i].hint);
	}
	return true;
}

static struct debian_request read_request(const struct args *args)
{
	const char *containerfile = args_value(args, "containerfile");

	return (struct debian_request){
		.name = args_value(args, "name"),
		.with_docker = args_flag(args, "with-docker"),
		.replace = args_flag(args, "force"),
		.offline = args_flag(args, "network"),
		.sources = {
			.image = args_value(args, "base-image"),
			.whole_file = containerfile ? containerfile : args_value(args, "dockerfile"),
			.base_file = args_value(args, "base-containerfile"),
			.agent_file = args_value(args, "agent-containerfile"),
			.arguments = args_values(args, "build-arg"),
		},
	};
}

static bool check_needs_file(const struct args *args, bool has_file, struct err *err)
{
	for (const char *const *name = STRINGS("build-arg", "allow", "network"); *name; name++)
		if (!has_file && args_flag(args, *name))
			return err_set(err, ERR_USAGE, "--%s needs a Containerfile", *name);
	return true;
}

static int build_debian_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	struct debian_request request = read_request(args);
	const struct debian_sources *sources = &request.sources;
	bool has_file = sources->whole_file || sources->base_file || sources->agent_file;
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct vm_options options;

	if (!refuse_meaningless(args, err) || !check_needs_file(args, has_file, err) ||
	    !(args = with_host_config(args, true, err)) ||
	    !vm_options_from_args(&options, &spec, args, err))
		return -1;
	request.disk_mib = options.disk_mib;
	if (!args_uint(args, "rootfs-size-mb", MIN_DISK_MIB, QCOW2_MAX_BYTES / MIB,
		       &request.disk_mib, err) ||
	    !store_open(&store, &options.store, err))
		return -1;
	AUTO(free) char *dir = has_file || sources->image
				       ? import_custom_debian(&store, &options, &request, err)
				       : import_debian(&store, &options, &request, err);

	return status_of(dir && image_print_made(&store, dir, args, err));
}

static const struct opt_group source_option_group = {
	.title = "From another base (the image is then called " CUSTOM_IMAGE ")",
	.options =
		(const struct opt[]){
			{ "base-image", 0, "IMAGE",
			  "Start from this; a Containerfile's BASE_IMAGE" },
			{ "containerfile", 0, "FILE", "Build just what this file says",
			  COMPLETE_FILE },
			{ "dockerfile", 0, "FILE", "The same", COMPLETE_FILE },
			{ "base-containerfile", 0, "FILE", "Build this in place of the usual tools",
			  COMPLETE_FILE },
			{ "agent-containerfile", 0, "FILE", "Build this on top", COMPLETE_FILE },
			{ "build-arg", 0, "NAME=VALUE", "Set an ARG; repeatable" },
			{ "allow", 0, "ORIGINS", "Let RUN reach these besides the registries" },
			{ "network", 0, "MODE", "For RUN: none, or full for a NIC with no limits",
			  .choices = "none full" },
			{ 0 },
		},
};

static const struct opt_group refused_option_group = {
	.title = "sbx's options that are refused",
	.options =
		(const struct opt[]){
			{ "kernel-url", 0, "URL", "The image has its base's kernel" },
			{ "ssh-public-key", 0, "FILE", "The image has no SSH server" },
			{ "sdk-sketch", 0, NULL, "The image is not for SmolVM's SDK" },
			{ "print-sdk-sketch", 0, "DIR", "The same" },
			{ 0 },
		},
};

const struct command cmd_image_build_debian = {
	.name = "build-debian",
	.alias = "build",
	.summary = "Build a Debian 13 image from Debian's mirror, or one from a Containerfile",
	.description =
		"It has Node, npm, Python, git, ripgrep, curl and a user `agent` who may sudo.\n"
		"The host needs no root and no Docker.",
	.options =
		(const struct opt[]){
			{ "name", 0, "NAME", "Call it this, not debian or debian-docker" },
			{ "with-docker", 0, NULL, "Add Docker, which `agent` runs rootless" },
			{ "packages", 0, "LIST", "Install these in place of the usual tools" },
			{ "mirror", 0, "URL", "Use this mirror, not deb.debian.org" },
			{ "rootfs-size-mb", 0, "N", "Its disk's size in MiB, as with --disk-size" },
			{ "force", 'f', NULL, "Replace an image of that name" },
			UPSTREAM_OPTIONS,
			JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &source_option_group, &machine_option_group,
						     &store_option_group, &refused_option_group,
						     NULL },
	.run = build_debian_run,
};
