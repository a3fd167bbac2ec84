/* The checks of the config, and of the sandboxes that exist. */
#include "cmd/doctor/doctor.h"

#include <time.h>

#include "cmd/options/config.h"
#include "cmd/options/config_trust.h"
#include "cmd/options/spec.h"
#include "image/catalog.h"
#include "image/pin.h"
#include "sandbox/client.h"
#include "sandbox/named.h"
#include "sandbox/unnamed.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/history.h"
#include "vm/mounts/mounts.h"

#define FIX_HINT "run `esq doctor --fix`"

PRINTF(4, 5)
static void warn(struct doctor *doctor, const char *name, const char *hint, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	AUTO(free) char *detail = xvasprintf(format, args);
	va_end(args);
	doctor_note(doctor, name, "warning", detail, hint);
}

static void compare_with_sandbox(struct doctor *doctor, const struct args *args,
				 const struct vm_options *wanted)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	const char *name = client_default_name(NULL);
	struct vm_options has;
	struct err ignored;
	AUTO(free) char *dir = name ? named_find(name, &ignored) : NULL;

	if (!dir || !spec_read(&spec, dir, &ignored) || !spec_vm_options(&spec, &has, &ignored))
		return;

	const struct {
		const char *option;
		bool differs;
	} sizes[] = {
		{ "memory", wanted->memory_mib != has.memory_mib },
		{ "cpus", wanted->cpus != has.cpus },
		{ "disk-size", wanted->disk_mib != has.disk_mib },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		if (sizes[i].differs && args_flag(args, sizes[i].option))
			warn(doctor, "config", "`esq update` applies it",
			     "'%s' does not have %s %s", name, sizes[i].option,
			     args_value(args, sizes[i].option));
}

static void compare_with_image(struct doctor *doctor, const struct vm_options *wanted)
{
	AUTO(catalog_release) struct catalog catalog = { 0 };
	struct err ignored;

	if (!wanted->disk_mib || !catalog_load(&catalog, &doctor->store, &ignored))
		return;

	const struct store store =
		store_choosing(&doctor->store, wanted->image ? NULL : DEFAULT_IMAGE);
	const struct catalog_item *item = catalog_find(
		&catalog, &store, wanted->image ? wanted->image : DEFAULT_IMAGE, &ignored);

	if (item && item->image && wanted->disk_mib * MIB < item->image->disk_bytes)
		warn(doctor, "config", "raise disk_size, or take it out",
		     "disk_size is below the %s of %s", format_size(item->image->disk_bytes).text,
		     item->image->label);
}

static void check_approvals(struct doctor *doctor)
{
	AUTO(config_file_release) struct config_file project = { 0 };
	AUTO(strlist_release) struct strlist stale = { 0 };
	struct err err;

	if (config_file_read_project(&project, &err) && !config_is_approved(&project))
		warn(doctor, "config", "`esq run` asks; in a script, add --trust-config",
		     "%s asks for more than this folder, and is not approved", project.path);
	if (!config_stale_approvals(&stale, &err) || !stale.count)
		return;
	if (!doctor->fix) {
		warn(doctor, "config", FIX_HINT, "approved files that are gone: %zu", stale.count);
		return;
	}
	for (size_t i = 0; i < stale.count; i++) {
		if (!remove_tree(stale.items[i], &err)) {
			doctor_fail(doctor, "config", &err);
			return;
		}
	}
	doctor_note(doctor, "config", "fixed", "dropped the approvals of files that are gone",
		    NULL);
}

void doctor_check_config(struct doctor *doctor)
{
	AUTO(args_release) struct args none = { 0 };
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct vm_options wanted;
	struct err err;
	const char *name;
	const struct args *args = args_parse(&none, &keyed_options, STRINGS(NULL), &err)
					  ? with_unapproved_config(&none, &err)
					  : NULL;

	if (!args || !config_name(&name, &err) ||
	    !vm_options_from_args(&wanted, &spec, args, &err)) {
		doctor_fail(doctor, "config", &err);
		return;
	}

	AUTO(free) char *detail = xasprintf("settings in use: %zu", args->given_count);

	doctor_note(doctor, "config", "ok", detail, NULL);
	compare_with_sandbox(doctor, args, &wanted);
	compare_with_image(doctor, &wanted);
	check_approvals(doctor);
}

/* The disk is whole, so the sandbox goes on with the default options. */
static bool replace_spec(const char *dir, struct err *err)
{
	AUTO(owner_release) struct owner *owner = named_claim_stopped(dir, err);
	AUTO(free) char *path = path_join(dir, SPEC_FILE);
	AUTO(free) char *aside = xasprintf("%s.damaged", path);
	AUTO(spec_release) struct sandbox_spec fresh = { xstrdup("/"),
							 .record.created_at = time(NULL) };

	return owner && remove_tree(aside, err) && store_copy_file(path, aside, err) &&
	       spec_write(&fresh, dir, err);
}

/* One that a later esq wrote is not damaged. */
static bool is_from_later_esq(const char *dir)
{
	AUTO(free) char *path = path_join(dir, SPEC_FILE);
	AUTO(cJSON_Delete) cJSON *record = json_read_file(path, MIB, &(struct err){ 0 });

	return json_int(json_get(record, "version"), SPEC_FORMAT + 1, JSON_MAX_INT,
			&(int64_t){ 0 });
}

static void mend_spec(struct doctor *doctor, const char *dir, struct err *damage)
{
	bool can_mend = damage->kind == ERR_INVALID && !is_from_later_esq(dir);
	AUTO(free) char *detail = xasprintf(
		"'%s' keeps its disk, but has lost its options; see " SPEC_FILE ".damaged in %s",
		path_name(dir), dir);

	if (can_mend && !doctor->fix)
		err_hint(damage, FIX_HINT);
	if (can_mend && doctor->fix && replace_spec(dir, damage))
		doctor_note(doctor, "sandboxes", "fixed", detail, NULL);
	else
		doctor_fail(doctor, "sandboxes", damage);
}

static bool check_mounts(const struct sandbox_spec *spec, struct err *err)
{
	struct vm_options options;

	if (!path_is_directory(spec->directory))
		return err_set(err, ERR_NOT_FOUND, "its project %s is gone", spec->directory);

	AUTO(mounts_free) struct mounts *mounts =
		spec_vm_options(spec, &options, err) ? mounts_create(&options.mounts, err) : NULL;

	return mounts;
}

/* A sandbox may hold the only copy of someone's work, so --fix removes none. */
static void check_sandbox(struct doctor *doctor, const char *dir)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(free) char *pin = pinned_image_dir(dir);
	AUTO(free) char *hint = xasprintf("put that back, or: esq rm %s", path_name(dir));
	struct err err = { 0 };

	if (!spec_read(&spec, dir, &err)) {
		mend_spec(doctor, dir, &err);
		return;
	}

	AUTO(image_close) struct image *image = pin_open(pin, &err);

	if (!image || !check_mounts(&spec, &err))
		warn(doctor, "sandboxes", hint, "'%s': %s", path_name(dir), err.message);
}

void doctor_check_sandboxes(struct doctor *doctor)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	struct err err;

	/* The check of the state folder has said why. */
	if (!named_list(&dirs, &err)) {
		doctor_note(doctor, "sandboxes", "warning", err.message, NULL);
		return;
	}

	AUTO(free) char *count = xasprintf("%zu named", dirs.count);
	size_t leftovers = named_leftovers(doctor->fix);

	doctor_note(doctor, "sandboxes", "ok", count, NULL);
	for (size_t i = 0; i < dirs.count; i++)
		check_sandbox(doctor, dirs.items[i]);
	if (doctor->fix)
		unnamed_sweep();
	if (leftovers && doctor->fix)
		doctor_note(doctor, "sandboxes", "fixed", "removed what interrupted commands left",
			    NULL);
	else if (leftovers)
		warn(doctor, "sandboxes", FIX_HINT, "folders that interrupted commands left: %zu",
		     leftovers);
}
