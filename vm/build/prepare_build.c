/* Making a prepared image: a VM installs through a private proxy, and its disk becomes a save. */
#include "vm/build/prepare.h"

#include <time.h>

#include "image/save.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/build/import.h"
#include "vm/build/prepare_packages.h"
#include "vm/build/setup.h"
#include "vm/net/proxy/origin.h"

#define PROBE_MS 20000

/* A script that names no interpreter gets a bash that stops at the first failure. */
static const char run_script[] = "[ -z \"$1\" ] || export npm_config_registry=\"$1\"\n"
				 "script=/run/esq-setup\n"
				 "cat >$script\n"
				 "chmod +x $script\n"
				 "[ \"$(head -c 2 $script)\" != '#!' ] || exec $script </dev/null\n"
				 "exec bash -e $script </dev/null\n";

struct build {
	const struct vm_options *user;
	const struct recipe *recipe;
	const struct image *from;
};

bool prepare_probe(const struct vm_options *options, const char *mirror, int64_t timeout_ms,
		   struct err *err)
{
	const char *const mirrors[] = { mirror, NULL };
	const struct network_options network = setup_network(options, mirrors);

	if (network_probe(&network, mirror, timeout_ms, err) >= 0)
		return true;
	err_wrap(err, "cannot reach the mirror %s", mirror);
	return err_hint(err,
			"name another with --mirror, or a company proxy with --upstream-proxy");
}

/* An image may be a stranger's, so only the user can point the proxy at this very machine. */
static bool check_own_mirror(const char *url, struct err *err)
{
	struct origin origin;

	if (origin_from_url(url, &origin) && !origin.is_address && strchr(origin.host, '.') &&
	    !is_subdomain(origin.host, "localhost"))
		return true;
	err_set(err, ERR_INVALID, "its mirror %.200s has no public name",
		strchr(url, '@') ? "with a password" : url);
	return err_hint(err, "if you trust it, name it with --mirror");
}

static bool choose_mirrors(const struct build *build, struct packages *packages, struct err *err)
{
	struct strlist *mirrors = &packages->mirrors;

	if (build->recipe->mirror) {
		strlist_release(mirrors);
		strlist_add(mirrors, build->recipe->mirror);
	}
	for (size_t i = mirrors->count; !build->recipe->mirror && i--;) {
		if (check_own_mirror(mirrors->items[i], err))
			continue;
		if (!packages->complete)
			return false;
		*err = (struct err){ 0 };
		strlist_remove(mirrors, i);
	}
	for (size_t i = 0; !packages->complete && i < mirrors->count; i++)
		if (!prepare_probe(build->user, mirrors->items[i], PROBE_MS, err))
			return false;
	return true;
}

static bool survey(const struct build *build, const struct vm_options *options,
		   struct packages *packages, struct err *err)
{
	AUTO(vm_stop) struct vm *vm = vm_start(options, err);

	return vm && packages_survey(packages, vm, build->recipe, err);
}

static bool install(struct vm *vm, const struct packages *packages, const struct recipe *recipe,
		    struct err *err)
{
	AUTO(setup_release) struct setup setup = {
		.action = recipe->script_action ? recipe->script_action : "run the --run script",
		.timeout_ms = recipe->script_timeout_ms,
		.show = true,
	};
	struct err refusal = { 0 };

	bool installed = packages_install(packages, vm, recipe, err);

	if (installed && (!recipe->script.len ||
			  setup_run_script(&setup, vm, run_script, STRINGS(recipe->npm_registry),
					   &recipe->script, err)))
		return true;
	if (network_all_succeeded(vm_info(vm)->network, &refusal))
		return false;

	/* A mirror that failed also makes its packages look unknown. */
	if (!installed)
		*err = refusal;
	else
		err_hint(err, "%.300s; --allow lets the script reach more", refusal.message);
	return false;
}

static bool write_layer(const char *path, void *vm, struct err *err)
{
	return vm_finish(vm, path, err);
}

static bool store_result(const char *staging, const struct build *build, struct vm *vm,
			 const struct packages *packages, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *identity = recipe_identity(build->recipe, build->from);
	AUTO(free) char *label = recipe_label(build->recipe, build->from);
	AUTO(free) char *path = path_join(staging, RECIPE_IDENTITY);
	const struct save_source source = { build->from, label, write_layer, vm };

	json_add_string(identity, "createdAt", format_time(time(NULL)).text);
	return packages_finish(packages, vm, identity, err) && save_fill(staging, &source, err) &&
	       json_write_file(path, identity, err);
}

static bool build_image(const char *staging, void *context, struct err *err)
{
	const struct build *build = context;
	AUTO(free) char *label = recipe_label(build->recipe, build->from);
	AUTO(packages_release) struct packages packages = { 0 };
	struct vm_options options = setup_vm_options(build->user, build->from);

	report_note("preparing %s", label);
	options.disk_mib = build->user->disk_mib;
	if (!options.disk_mib)
		options.disk_mib = setup_roomy_disk_mib(build->from);
	if (!survey(build, &options, &packages, err) || !choose_mirrors(build, &packages, err))
		return false;
	AUTO(strlist_release) struct strlist readable = { 0 };

	strlist_add_all(&readable, strlist_vector(&packages.mirrors));
	strlist_add_all(&readable, STRINGS(build->recipe->npm_registry));
	options.network = setup_network(build->user, strlist_vector(&readable));
	options.network.allow = strlist_vector(&build->recipe->allow);

	AUTO(vm_stop) struct vm *vm = vm_start(&options, err);

	return vm && install(vm, &packages, build->recipe, err) &&
	       store_result(staging, build, vm, &packages, err);
}

static struct image *open_built(const struct store *store, const char *entry, struct build *build,
				struct err *err)
{
	AUTO(close) int hold = store_ensure(entry, build_image, build, err);

	if (hold >= 0)
		return image_open(store, entry, err);
	err_wrap(err, "cannot prepare %s", build->from->label);
	return NULL;
}

static bool is_whole(const struct store *store, const char *entry)
{
	AUTO(save_free) struct save *save = save_read(entry, &(struct err){ 0 });

	return save && recipe_owns_entry(store, entry);
}

struct image *prepare_recipe(const struct store *store, const struct vm_options *options,
			     const struct recipe *recipe, struct err *err)
{
	AUTO(image_close) struct image *from = import_open(store, options, recipe->image, err);

	if (!from || !recipe->packages.count)
		return take_ptr(&from);

	AUTO(free) char *entry = recipe_entry(store, recipe, from);
	struct build build = { options, recipe, from };

	/* Cache cleaners delete single files. */
	if (path_exists(entry) && !is_whole(store, entry) && !store_remove(entry, true, err))
		return NULL;
	return open_built(store, entry, &build, err);
}
