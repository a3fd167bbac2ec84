#include "cmd/image.h"

#include "cmd/vm_options.h"
#include "vm/import.h"

static int build_debian_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	struct vm_options options;
	const struct debian_request request = {
		.name = args_value(args, "name"),
		.with_docker = args_flag(args, "with-docker"),
		.replace = args_flag(args, "force"),
	};

	if (!vm_options_from_args(&options, args, err) || !store_open(&store, &options.store, err))
		return -1;

	AUTO(free) char *dir = import_debian(&store, &options, &request, err);

	return status_of(dir && image_print_made(&store, dir, args, err));
}

const struct command cmd_image_build_debian = {
	.name = "build-debian",
	.alias = "build",
	.summary = "Build a Debian 13 image from Debian's mirror",
	.description =
		"It has Node, npm, Python, git, ripgrep, curl and a user `agent` who may sudo.\n"
		"The host needs no root and no Docker.",
	.options =
		(const struct opt[]){
			{ "name", 0, "NAME", "Call it this, not debian or debian-docker" },
			{ "with-docker", 0, NULL, "Add Docker, which `agent` runs rootless" },
			{ "packages", 0, "LIST", "Install these in place of the usual tools" },
			{ "mirror", 0, "URL", "Use this mirror, not deb.debian.org" },
			{ "force", 'f', NULL, "Replace an image of that name" },
			IMAGE_UPSTREAM_OPTIONS,
			JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &machine_option_group, &store_option_group,
						     NULL },
	.run = build_debian_run,
};
