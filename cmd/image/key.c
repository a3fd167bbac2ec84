/* esq image key: a name for what `esq image prepare` leaves in the cache. */
#include "cmd/image/image.h"

#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/options/config.h"
#include "cmd/options/spec.h"
#include "image/base.h"
#include "image/fetch/qemu_install.h"
#include "image/fetch/wheel.h"
#include "image/sha256.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/guest/agent_blob.h"
#include "vm/qemu/accel.h"

#define KEY_DIGITS 24

/* All of these are known before anything is downloaded, and none is a path of this machine. */
static void add_program(cJSON *inputs, const struct store *store)
{
	const struct agent_blob *agent = agent_blob_for(store_arch(store));
	const struct wheel *qemu = qemu_install_wheel(store_arch(store));

	json_add_string(inputs, "esq", ESQ_VERSION);
	json_add_string(inputs, "agent", short_digest(agent->data, agent->size).text);
	json_add_string(inputs, "qemu", qemu ? qemu->sha256 : NULL);
}

static void add_recipe(cJSON *inputs, const struct store *store, const struct recipe *recipe)
{
	const char *image = recipe->image ? recipe->image : DEFAULT_IMAGE;

	/* An imported image takes its kernel from the default one. */
	AUTO(free) char *download = base_entry(
		store, base_is_builtin(image) ? image : DEFAULT_IMAGE, store_arch(store));

	json_add_string(inputs, "image", image);
	json_add_string(inputs, "download", download ? path_name(download) : NULL);
	if (store->sha256.count)
		json_add_strings(inputs, "sha256", strlist_vector(&store->sha256));
	if (store->parents.count)
		json_add_strings(inputs, "parent", strlist_vector(&store->parents));
	recipe_describe(recipe, inputs);
}

static void add_machine(cJSON *inputs, const struct args *args, const struct vm_options *options)
{
	for (const struct opt *opt = machine_option_group.options; opt->name; opt++) {
		if (streq(opt->name, "accel"))
			json_add_string(inputs, opt->name, accel_name(options->accel));
		else if (args_flag(args, opt->name) && !streq(opt->name, "boot-timeout"))
			json_add_string(inputs, opt->name, args_value(args, opt->name));
	}
}

static void print_key(const cJSON *inputs, bool as_json)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, inputs);

	AUTO(free) char *key = xasprintf("esq-%s-%s-%.*s", os_name, arch_host()->name, KEY_DIGITS,
					 sha256_bytes(text.data, text.len).hex);
	AUTO(cJSON_Delete) cJSON *result = cJSON_CreateObject();

	json_add_string(result, "key", key);
	cJSON_AddItemToObject(result, "inputs", cJSON_Duplicate(inputs, true));
	if (as_json)
		print_json(result);
	else
		puts(key);
}

static int key_run(const struct args *args, struct err *err)
{
	AUTO(store_close) struct store store = { 0 };
	AUTO(recipe_release) struct recipe recipe = { 0 };
	AUTO(cJSON_Delete) cJSON *inputs = cJSON_CreateObject();
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct vm_options options;

	args = with_unapproved_config(args, err);
	if (!args || !vm_options_from_args(&options, &spec, args, err) ||
	    !store_open(&store, &options.store, err) ||
	    !recipe_from_options(&recipe, options.image, &options.recipe, err))
		return -1;
	add_program(inputs, &store);
	add_recipe(inputs, &store, &recipe);
	add_machine(inputs, args, &options);
	print_key(inputs, args_flag(args, "json"));
	return 0;
}

const struct command cmd_image_key = {
	.name = "key",
	.summary = "Print a CI cache's key for what `esq image prepare` would make",
	.description =
		"Takes the options and the config of `esq image prepare`. It downloads and\n"
		"builds nothing, and gives the same key with an empty cache as with a full one.\n"
		"With --json it also shows what the key is made of.",
	.options = image_prepare_options,
	.groups = image_prepare_groups,
	.run = key_run,
};
