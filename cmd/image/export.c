#include "cmd/image/image.h"

#include <fcntl.h>
#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/options/vm.h"
#include "image/export.h"
#include "image/sha256.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"

static const char *name_of(const struct image *image)
{
	return image->layers.count > image->base.layer_count ? path_name(image->dir)
							     : image->base.name;
}

/* Under a temporary name, so that a failure leaves an older export as it was. */
static bool write_export(const struct image *image, const char *path, struct err *err)
{
	AUTO(free) char *partial = xasprintf("%s.%d.part", path, (int)getpid());
	AUTO(close) int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd < 0)
		return err_sys(err, errno, "cannot create %s", path);
	if (export_write(image, name_of(image), fd, err)) {
		if (os_sync(fd) && rename(partial, path) == 0)
			return true;
		err_sys(err, errno, "cannot write %s", path);
	}
	unlink(partial);
	return false;
}

static bool print_result(const char *path, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *result = cJSON_CreateObject();
	struct sha256 hash;
	struct stat st;

	if (stat(path, &st) < 0)
		return err_sys(err, errno, "cannot read %s", path);
	if (!sha256_file(path, &hash, err))
		return false;
	json_add_string(result, "path", path);
	json_add_int(result, "sizeBytes", st.st_size);
	json_add_string(result, "sha256", hash.hex);
	print_json(result);
	return true;
}

static bool check_target(const char *path, bool json, struct err *err)
{
	struct stat st;

	if (streq(path, "-") && (json || isatty(STDOUT_FILENO)))
		return err_set(err, ERR_USAGE, "an export to - needs a pipe or a file to itself");
	if (streq(path, "-") || stat(path, &st) < 0 || S_ISREG(st.st_mode))
		return true;
	err_set(err, ERR_INVALID, "cannot export to %s: it is not a plain file", path);
	return err_hint(err, "name a file, or - for the standard output");
}

static int export_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	const char *path = args_operand(args, 1);
	bool json = args_flag(args, "json");

	if (!check_target(path, json, err) || !image_store_from_args(&store, args, err))
		return -1;

	AUTO(image_close) struct image *image = image_open(&store, args_operand(args, 0), err);

	if (!image)
		return -1;
	if (streq(path, "-"))
		return status_of(export_write(image, name_of(image), STDOUT_FILENO, err));
	return status_of(write_export(image, path, err) && (!json || print_result(path, err)));
}

const struct command cmd_image_export = {
	.name = "export",
	.operands = "IMAGE FILE",
	.min_operands = 2,
	.max_operands = 2,
	.complete = COMPLETE_FILE,
	.summary = "Write an image or a save as one file, for another machine",
	.description =
		"`esq image import FILE` verifies it and adds it there. A save takes along an\n"
		"imported image that it lies over. - is the standard output.",
	.options =
		(const struct opt[]){
			{ "base-version", 0, "VERSION", "As for `esq exec`" },
			ARCH_OPTION,
			JSON_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &store_option_group, NULL },
	.run = export_run,
};
