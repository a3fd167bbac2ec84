#include "vm/build/prepare.h"

#include "image/base.h"
#include "image/quicksand/published.h"
#include "image/save.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/build/setup.h"

#define DEFAULT_PACKAGES "git,ripgrep"
#define DEFAULT_IMAGE_MIRROR "https://dl-cdn.alpinelinux.org/alpine"
#define DEFAULT_PROBE_MS 3000

enum choice {
	CHOICE_GIVEN,
	CHOICE_RECALLED,
	CHOICE_DEFAULT_PACKAGES,
	CHOICE_BARE,
};

static bool choose_recipe(const struct store *store, const struct vm_options *options,
			  struct recipe *recipe, enum choice *choice, struct err *err)
{
	struct recipe_options given = options->recipe;
	bool chosen = options->image || store->base_version || given.script ||
		      (given.packages && *given.packages);
	AUTO(free) char *entry = NULL;

	/* A mirror, which a config may name for every command, chooses no image. */
	*choice = chosen ? CHOICE_GIVEN : CHOICE_RECALLED;
	if (*choice == CHOICE_RECALLED) {
		if (recipe_recall(store, recipe, &entry, err))
			return recipe_take_mirror(recipe, &given, err);
		if (err->kind != ERR_NOT_FOUND)
			return false;
		*err = (struct err){ 0 };
		*choice = recipe_options_given(&given) ? CHOICE_GIVEN : CHOICE_BARE;
	}

	const char *const default_packages[] = { DEFAULT_PACKAGES, NULL };

	if (!chosen && options->default_packages) {
		*choice = CHOICE_DEFAULT_PACKAGES;
		given.packages = default_packages;
	}
	given.allow = options->network.allow;
	return recipe_from_options(recipe, options->image, &given, err);
}

/* Nobody asked for these packages, so a machine that is offline still gets its server, and soon. */
static struct image *prepare_if_possible(const struct store *store,
					 const struct vm_options *options,
					 const struct recipe *recipe, struct err *err)
{
	AUTO(image_close) struct image *bare = image_open(store, NULL, err);

	if (!bare)
		return NULL;

	AUTO(free) char *entry = recipe_entry(store, recipe, bare);
	const char *mirror = recipe->mirror ? recipe->mirror : DEFAULT_IMAGE_MIRROR;
	struct err failure = { 0 };
	struct image *image = NULL;

	if (path_exists(entry) || prepare_probe(options, mirror, DEFAULT_PROBE_MS, &failure))
		image = prepare_recipe(store, options, recipe, &failure);
	if (image)
		return image;
	report_warning("going on without bash, python3, git and ripgrep: %s", failure.message);
	return take_ptr(&bare);
}

static struct image *prepare_choice(const struct store *store, const struct vm_options *options,
				    const struct recipe *recipe, enum choice choice,
				    struct err *err)
{
	struct store borrowed = *store;

	if (!borrowed.arch)
		borrowed.arch = recipe->arch;
	/* As name_release records the default image. */
	if (choice == CHOICE_RECALLED && recipe->image &&
	    skip_prefix(recipe->image, DEFAULT_IMAGE "@"))
		borrowed.own_choice = recipe->image;

	struct image *image = prepare_recipe(&borrowed, options, recipe, err);

	if (!image && choice == CHOICE_RECALLED) {
		err_wrap(err, "cannot use the image last prepared from this directory");
		err_hint(err, "choose another with `esq image prepare`, or give --image alpine");
	}
	return image;
}

struct image *prepare_choose(const struct store *store, const struct vm_options *options,
			     struct err *err)
{
	AUTO(recipe_release) struct recipe recipe = { 0 };
	enum choice choice;

	if (!choose_recipe(store, options, &recipe, &choice, err))
		return NULL;
	return image_set_init(choice == CHOICE_DEFAULT_PACKAGES
				      ? prepare_if_possible(store, options, &recipe, err)
				      : prepare_choice(store, options, &recipe, choice, err),
			      options->init ? options->init : recipe.init);
}

static bool take_snapshot(const struct vm_options *user, const struct image *image, struct err *err)
{
	struct vm_options options = setup_vm_options(user, image);

	options.memory_mib = user->memory_mib;
	options.disk_mib = user->disk_mib;
	options.init = image->own_init ? INIT_IMAGE : INIT_ESQ;
	options.display = user->display;

	AUTO(vm_stop) struct vm *vm = vm_start(&options, err);

	return vm;
}

/* Later commands in the directory do not repeat --base-version. */
static void name_release(const struct store *store, struct recipe *recipe)
{
	const char *name = recipe->image ? recipe->image : DEFAULT_IMAGE;
	AUTO(free) char *save = recipe->image ? save_find(name) : NULL;
	AUTO(free) char *entry =
		!save && base_is_builtin(name) ? base_entry(store, name, store_arch(store)) : NULL;
	char *release = entry ? published_release_of_entry(entry) : NULL;

	if (release) {
		free(recipe->image);
		recipe->image = release;
	}
}

struct image *prepare_for_directory(const struct store *store, const struct vm_options *options,
				    struct err *err)
{
	AUTO(recipe_release) struct recipe recipe = { 0 };
	enum choice choice;

	if (!choose_recipe(store, options, &recipe, &choice, err))
		return NULL;
	if (store->base_version)
		name_release(store, &recipe);
	if (store->arch)
		recipe.arch = store->arch;
	if (options->init != INIT_AUTO)
		recipe.init = options->init;

	AUTO(image_close) struct image *image =
		image_set_init(prepare_choice(store, options, &recipe, choice, err), recipe.init);

	if (!image || !take_snapshot(options, image, err) ||
	    ((choice != CHOICE_BARE || recipe.arch || recipe.init != INIT_AUTO) &&
	     !recipe_remember(store, &recipe, image->dir, err)))
		return NULL;
	return take_ptr(&image);
}
