#include "cmd/image/image.h"

#include "cmd/image/secrets.h"
#include "cmd/options/config.h"
#include "cmd/options/spec.h"
#include "image/base.h"
#include "image/containerfile/context.h"
#include "image/qcow2.h"
#include "util/files.h"
#include "util/text.h"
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
	const char *network = args_value(args, "network");

	return (struct debian_request){
		.name = args_value(args, "name"),
		.with_docker = args_flag(args, "with-docker"),
		.replace = args_flag(args, "force"),
		.choices = {
			.dir = args_operand(args, 0),
			.target = args_value(args, "target"),
			.no_cache = args_flag(args, "no-cache"),
			.offline = network && streq(network, "none"),
		},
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
	for (const char *const *name =
		     STRINGS("build-arg", "allow", "network", "target", "secret", "no-cache");
	     *name; name++)
		if (!has_file && args_flag(args, *name))
			return err_set(err, ERR_USAGE, "--%s needs a Containerfile", *name);
	return true;
}

/* An image that took one of the names that esq picks would replace a default unasked. */
static char *name_after(const char *dir, const struct store *store, struct err *err)
{
	AUTO(free) char *real = realpath(dir, NULL);
	const char *name = real ? path_name(real) : "";

	if (base_name_is_valid(name) && !base_is_picked_by_esq(name) &&
	    !skip_prefix(name, DEBIAN_IMAGE))
		return image_name_for_arch(store, name);
	err_set(err, ERR_USAGE, "the image cannot be named after the folder '%s'", name);
	err_hint(err, "choose a name with --name");
	return NULL;
}

static char *build(const struct store *store, const struct vm_options *options,
		   struct debian_request request, struct err *err)
{
	struct debian_sources *sources = &request.sources;
	const char *dir = request.choices.dir;
	AUTO(free) char *file = NULL;
	AUTO(free) char *name = NULL;

	if (dir && (!sources->whole_file || !path_is_directory(dir)) &&
	    !(sources->whole_file = file = build_context_file(dir, err)))
		return NULL;
	if (dir && !request.name && !(request.name = name = name_after(dir, store, err)))
		return NULL;
	if (sources->whole_file || sources->base_file || sources->agent_file || sources->image)
		return import_custom_debian(store, options, &request, err);
	return import_debian(store, options, &request, err);
}

static int build_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	struct debian_request request = read_request(args);
	const struct debian_sources *sources = &request.sources;
	bool has_file = request.choices.dir || sources->whole_file || sources->base_file ||
			sources->agent_file;
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(secret_list_release) struct secret_list secrets = { 0 };
	struct vm_options options;

	if (!refuse_meaningless(args, err) || !check_needs_file(args, has_file, err) ||
	    !secret_list_read(&secrets, args_values(args, "secret"), err) ||
	    !(args = with_host_config(args, true, err)) ||
	    !vm_options_from_args(&options, &spec, args, err))
		return -1;
	request.choices.secrets = secrets.secrets;
	request.choices.secret_count = secrets.count;
	request.disk_mib = options.disk_mib;
	if (!args_uint(args, "rootfs-size-mb", MIN_DISK_MIB, QCOW2_MAX_BYTES / MIB,
		       &request.disk_mib, err) ||
	    !store_open(&store, &options.store, err))
		return -1;
	AUTO(free) char *dir = build(&store, &options, request, err);

	return status_of(dir && image_print_made(&store, dir, args, err));
}

static const struct opt_group file_option_group = {
	.title = "From a Containerfile",
	.options =
		(const struct opt[]){
			{ "containerfile", 0, "FILE", "Build this file, not the one in DIR",
			  COMPLETE_FILE },
			{ "dockerfile", 0, "FILE", "The same", COMPLETE_FILE },
			{ "target", 0, "STAGE", "Build this stage, not the last" },
			{ "build-arg", 0, "NAME=VALUE", "Set an ARG; repeatable" },
			{ "secret", 0, "SPEC", "For RUN --mount, such as id=NAME,src=FILE" },
			{ "no-cache", 0, NULL, "Run every step again" },
			{ "allow", 0, "ORIGINS", "Let steps reach these besides the registries" },
			{ "network", 0, "MODE", "For steps: none, or full for a NIC with no limits",
			  .choices = "none full" },
			{ 0 },
		},
};

static const struct opt_group debian_option_group = {
	.title = "Debian, or sbx's two halves",
	.options =
		(const struct opt[]){
			{ "with-docker", 0, NULL, "Add Docker, which `agent` runs rootless" },
			{ "packages", 0, "LIST", "Install these in place of the usual tools" },
			{ "mirror", 0, "URL", "Use this mirror, not deb.debian.org" },
			{ "base-image", 0, "IMAGE",
			  "Start from this; a Containerfile's BASE_IMAGE" },
			{ "base-containerfile", 0, "FILE", "Build this in place of the usual tools",
			  COMPLETE_FILE },
			{ "agent-containerfile", 0, "FILE", "Build this on top", COMPLETE_FILE },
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

const struct command cmd_image_build = {
	.name = "build",
	.alias = "build-debian",
	.operands = "[DIR]",
	.max_operands = 1,
	.complete = COMPLETE_DIRECTORY,
	.summary = "Build an image from a Dockerfile, or Debian 13 from Debian's mirror",
	.description =
		"Builds the Containerfile or Dockerfile in DIR, and caches each step:\n"
		"  esq image build . --name app\n"
		"With no DIR and no file, it builds `debian`, which has Node, npm, Python, git,\n"
		"ripgrep, curl and a user `agent` who may sudo.\n"
		"The host needs no root and no Docker.",
	.options =
		(const struct opt[]){
			{ "name", 0, "NAME", "Call it this (default: DIR's name, debian or sbx)" },
			{ "rootfs-size-mb", 0, "N", "Its disk's size in MiB, as with --disk-size" },
			{ "force", 'f', NULL, "Replace an image of that name" },
			UPSTREAM_OPTIONS,
			JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &file_option_group, &debian_option_group,
						     &machine_option_group, &store_option_group,
						     &refused_option_group, NULL },
	.run = build_run,
};
