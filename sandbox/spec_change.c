#include "sandbox/spec_change.h"

#include <fcntl.h>

#include "image/checkpoint.h"
#include "image/layers.h"
#include "image/qcow2.h"
#include "sandbox/policy_edits.h"
#include "sandbox/spec_vm.h"
#include "util/text.h"

void spec_put_mount(struct sandbox_spec *spec, const struct mount_spec *mount, bool is_mounted)
{
	struct mount_list *mounts = &spec->grants.mounts;

	for (size_t i = mounts->count; is_mounted && i--;)
		if (!mount_spec_fits(mount, &mounts->items[i], &(struct err){ 0 }))
			mount_list_remove(mounts, &mounts->items[i]);
	mount_list_put(mounts, mount);
}

/* Only the name or the guest paths differ, which is no reason to undo what the user did to it. */
static const struct mount_spec *find_same_grant(const struct mount_list *list,
						const struct mount_spec *mount)
{
	const struct mount_spec *like = mount_list_find_like(list, mount);

	return like && streq(mount_mode_name(like), mount_mode_name(mount)) ? like : NULL;
}

static void merge_mounts(struct mount_list *own, const struct mount_list *then,
			 const struct mount_list *now)
{
	for (size_t i = 0; i < then->count; i++)
		if (!find_same_grant(now, &then->items[i]))
			mount_list_remove(own, mount_list_find_like(own, &then->items[i]));
	for (size_t i = 0; i < now->count; i++) {
		const struct mount_spec *mount = &now->items[i];
		const struct mount_spec *before = find_same_grant(then, mount);

		if (before && (mount_spec_equal(before, mount) || !find_same_grant(own, before)))
			continue;

		/* A new project is where commands start, unless the old one is still there. */
		if (!i && mount->of_project && !(own->count && own->items[0].of_project)) {
			mount_list_remove(own, mount_list_find_like(own, mount));
			mount_list_insert(own, 0, mount);
		} else {
			mount_list_put(own, mount);
		}
	}
}

/* A variable or a label replaces the one of its name. */
static void put_by_name(struct strlist *list, const char *text)
{
	size_t len = strcspn(text, "=");

	for (size_t i = list->count; i--;)
		if (strncmp(list->items[i], text, len) == 0 && strchr("=", list->items[i][len]))
			strlist_remove(list, i);
	strlist_add(list, text);
}

/* An item of allow may hold several origins, which must be compared one by one. */
static struct strlist items_of(const struct sandbox_spec *spec, const struct spec_field *field)
{
	const struct strlist *list = spec_member(spec, field);
	struct strlist items = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		AUTO(free) char *copy = xstrdup(list->items[i]);
		const char *marks = field == SPEC_FIELD(grants.allow) ? ", \t\n" : "";

		for (char *rest = copy, *item; (item = strsep(&rest, marks));)
			if (*item)
				strlist_add(&items, item);
	}
	return items;
}

static void merge_list(struct sandbox_spec *spec, const struct spec_field *field,
		       const struct sandbox_spec *then_spec, const struct sandbox_spec *now_spec)
{
	AUTO(strlist_release) struct strlist then = items_of(then_spec, field);
	AUTO(strlist_release) struct strlist now = items_of(now_spec, field);
	struct strlist own = items_of(spec, field);
	bool is_pattern =
		field == SPEC_FIELD(grants.hide) || field == SPEC_FIELD(grants.guest_only);

	for (size_t i = 0; !is_pattern && i < then.count; i++) {
		if (strlist_contains(&now, then.items[i]))
			continue;
		strlist_remove_text(&own, then.items[i]);
		if (field == SPEC_FIELD(grants.allow))
			policy_edits_withdraw(spec, then.items[i]);
	}
	for (size_t i = 0; i < now.count; i++) {
		if (strlist_contains(&then, now.items[i]))
			continue;
		if (field->kind == FIELD_LABELS || field == SPEC_FIELD(defaults.env))
			put_by_name(&own, now.items[i]);
		else if (!strlist_contains(&own, now.items[i]))
			strlist_add(&own, now.items[i]);
		if (field == SPEC_FIELD(grants.allow))
			policy_edits_allow(spec, now.items[i]);
	}
	spec_unset(spec, field);
	*(struct strlist *)spec_member(spec, field) = own;
}

void spec_merge_field(struct sandbox_spec *spec, const struct spec_field *field,
		      const struct sandbox_spec *then, const struct sandbox_spec *now)
{
	if (field->kind == FIELD_MOUNTS)
		merge_mounts(spec_member(spec, field), spec_member(then, field),
			     spec_member(now, field));
	else if (field->kind == FIELD_LIST || field->kind == FIELD_LABELS)
		merge_list(spec, field, then, now);
	else
		spec_copy_field(spec, now, field);
}

void spec_preserve_paths(struct sandbox_spec *spec)
{
	for (size_t i = 0;
	     spec->grants.preserve_paths == SWITCH_ON && i < spec->grants.mounts.count; i++) {
		struct mount_spec *mount = &spec->grants.mounts.items[i];

		if (!mount->optional)
			mount_spec_add_target(mount, mount->host_path, &(struct err){ 0 });
	}
}

static bool needs_stop(const struct sandbox_spec *spec, const struct sandbox_spec *wanted,
		       const struct spec_field *field, bool is_reset)
{
	const struct network_options network = spec_network_options(spec);

	if (field->changes != CHANGES_ANYTIME)
		return true;
	if (is_reset)
		return field->kind != FIELD_LABELS;
	if (field == SPEC_FIELD(grants.allow))
		return !network_needs_proxy(&network);
	for (size_t i = 0; field->kind == FIELD_MOUNTS && i < wanted->grants.mounts.count; i++) {
		const struct mount_spec *mount = &wanted->grants.mounts.items[i];

		if (!mount_list_has(&spec->grants.mounts, mount) &&
		    (mount->copy_on_write || mount_list_find_like(&spec->grants.mounts, mount)))
			return true;
	}
	return false;
}

bool spec_same_field(const struct sandbox_spec *one, const struct sandbox_spec *other,
		     const struct spec_field *field)
{
	AUTO(cJSON_Delete) cJSON *first = spec_get(one, field);
	AUTO(cJSON_Delete) cJSON *second = spec_get(other, field);

	return cJSON_Compare(first, second, true);
}

bool spec_may_change(const struct sandbox_spec *spec, const struct sandbox_spec *wanted,
		     const struct strlist *reset, bool is_running, struct err *err)
{
	size_t known = 0;

	for (const struct spec_field *field = spec_fields; field->key; field++) {
		bool is_reset = strlist_contains(reset, field->key);

		known += is_reset;
		if (!is_reset && (!spec_has(wanted, field) || spec_same_field(spec, wanted, field)))
			continue;
		if (field->changes == CHANGES_NEVER) {
			err_set(err, ERR_INVALID, "%s cannot change", field->key);
			return err_hint(err,
					"`esq recreate` makes the sandbox anew, on a new disk");
		}
		if (is_running && needs_stop(spec, wanted, field, is_reset)) {
			err_set(err, ERR_RUNNING, "%s cannot change so while the sandbox runs",
				field->key);
			return err_hint(err, "stop it first, with `esq stop`");
		}
	}
	return known == reset->count ||
	       err_set(err, ERR_INVALID, "each key to reset must be a spec's, and be given once");
}

bool spec_change_labels(struct sandbox_spec *spec, const struct sandbox_spec *wanted,
			const struct strlist *reset, struct err *err)
{
	const struct spec_field *field = SPEC_FIELD(labels);
	AUTO(spec_release) struct sandbox_spec next = { 0 };

	if (!strlist_contains(reset, field->key))
		spec_copy_field(&next, spec, field);
	spec_merge_field(&next, field, &(struct sandbox_spec){ 0 }, wanted);
	if (!spec_check_labels(&next.labels, err))
		return false;
	spec_copy_field(spec, &next, field);
	return true;
}

static bool check_disk_grows(int64_t mib, const char *home, struct err *err)
{
	AUTO(free) char *dir = disk_dir(home);
	AUTO(strlist_release) struct strlist layers = { 0 };
	uint64_t bytes;

	if (!mib || !layers_list(dir, &layers, err) || !layers.count)
		return true;

	AUTO(close) int top = open(layers.items[layers.count - 1], O_RDONLY | O_CLOEXEC);

	if (!qcow2_inspect(top, &bytes, err))
		return false;
	if ((uint64_t)mib * MIB >= bytes)
		return true;
	err_set(err, ERR_INVALID, "a disk cannot shrink, and this one has %s",
		format_size(bytes).text);
	return err_hint(err, "it takes room on the host only for what the guest has written");
}

static void keep_first_guest_paths(struct mount_list *mounts)
{
	for (size_t i = 0; i < mounts->count; i++)
		while (mounts->items[i].targets.count > 1)
			strlist_remove(&mounts->items[i].targets, 1);
}

bool spec_change(struct sandbox_spec *spec, const struct sandbox_spec *wanted,
		 const struct strlist *reset, const char *home, struct err *err)
{
	if (spec->grants.preserve_paths == SWITCH_ON &&
	    strlist_contains(reset, SPEC_FIELD(grants.preserve_paths)->key))
		keep_first_guest_paths(&spec->grants.mounts);
	for (const struct spec_field *field = spec_fields; field->key; field++) {
		if (strlist_contains(reset, field->key))
			spec_unset(spec, field);
		if (spec_has(wanted, field))
			spec_merge_field(spec, field, &(struct sandbox_spec){ 0 }, wanted);
	}
	spec_preserve_paths(spec);
	return check_disk_grows(wanted->machine.disk_mib, home, err) && spec_check(spec, err);
}
