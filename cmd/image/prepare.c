#include "cmd/image/image.h"

#include "cmd/cli/output.h"
#include "cmd/options/config.h"
#include "cmd/options/rules.h"
#include "cmd/options/spec.h"
#include "util/report.h"
#include "vm/build/prepare.h"
#include "vm/net/proxy/allow.h"

#define IMAGE_OPTIONS \
	"prepare-image image packages run mirror mirror-key base-version parent sha256 allow " \
	"upstream-proxy upstream-ca arch accel init cache-dir index-url quicksand-index wheel-dir"

bool image_prepare_for_serve(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct vm_options options;

	warn_of_other_options(args, IMAGE_OPTIONS,
			      "--prepare-image starts no server; `esq image prepare` takes sizes");
	if (args->operand_count)
		report_warning("%s has no effect: --prepare-image starts no server",
			       args->operands[0]);
	if (!(args = with_config(args, err)))
		return false;

	const struct args heeded = without_other_options(args, IMAGE_OPTIONS);
	AUTO(free) struct given_opt *given = heeded.given;

	if (!vm_options_from_args(&options, &spec, &heeded, err) ||
	    !store_open(&store, &options.store, err))
		return false;
	options.default_packages = true;

	AUTO(image_close) struct image *image = prepare_for_directory(&store, &options, err);

	if (!image)
		return false;

	AUTO(cJSON_Delete) cJSON *line = cJSON_CreateObject();

	json_add_string(line, "event", "prepared");
	json_add_string(line, "image", image->label);
	json_add_string(line, "reference", image->dir);
	print_json(line);
	return true;
}

static int prepare_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct vm_options options;

	args = with_config(args, err);
	if (!args || !vm_options_from_args(&options, &spec, args, err) ||
	    !store_open(&store, &options.store, err))
		return -1;

	AUTO(image_close) struct image *image = prepare_for_directory(&store, &options, err);

	return status_of(image && image_print_made(&store, image->dir, args, err));
}

const struct opt image_prepare_options[] = {
	{ "allow", 0, "ORIGINS", "Let the --run script reach these, such as npm",
	  .choices = PRESET_NAMES },
	UPSTREAM_OPTIONS,
	JSON_OPTION,
	{ 0 },
};

const struct opt_group *const image_prepare_groups[] = { &image_option_group, &machine_option_group,
							 &store_option_group, NULL };

const struct command cmd_image_prepare = {
	.name = "prepare",
	.summary = "Get an image ready to start, with packages if you name any",
	.description =
		"Downloads what is missing, installs the packages and takes the warm snapshot.\n"
		"`esq exec` and `esq serve` then use that image in this directory:\n"
		"  esq image prepare --packages git,nodejs\n"
		"  esq exec -- node -v",
	.options = image_prepare_options,
	.groups = image_prepare_groups,
	.run = prepare_run,
};
