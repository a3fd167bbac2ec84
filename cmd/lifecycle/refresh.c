#include "cmd/lifecycle/refresh.h"

#include "cmd/options/rules.h"
#include "sandbox/lifecycle.h"
#include "sandbox/spec_change.h"
#include "sandbox/spec_file.h"
#include "util/report.h"
#include "util/text.h"

struct refresh {
	const struct creation *creation;
	struct sandbox_spec spec; /* the sandbox's */
	bool is_here, is_stopped, changed;
};

static bool takes_typed(const struct creation *creation, const struct spec_field *field)
{
	if (field->kind == FIELD_MOUNTS)
		return has_sbx_mounts(creation->args);
	return field == SPEC_FIELD(grants.publish) || field == SPEC_FIELD(grants.policy_file) ||
	       skip_prefix(field->key, "defaults.") || field->kind == FIELD_LABELS ||
	       field == SPEC_FIELD(grants.hide) || field == SPEC_FIELD(grants.guest_only) ||
	       (skip_prefix(field->key, "attach.") && field->changes);
}

/* A disk that the config makes too small would stop every start. */
static bool takes_from_config(const struct spec_field *field)
{
	return field->changes && field != SPEC_FIELD(machine.disk_mib);
}

/* The config's mounts come along with typed ones, and one that the user took away must not. */
static void add_known_mounts(struct mount_list *then, const struct refresh *refresh)
{
	const struct creation *creation = refresh->creation;
	const cJSON *last = json_get(refresh->spec.record.config, SPEC_FIELD(grants.mounts)->key);
	AUTO(mount_list_release) struct mount_list known = { 0 };

	mount_list_from_json(&known, last, &(struct err){ 0 });
	for (size_t i = 0; i < known.count; i++)
		if (mount_list_find_like(&creation->spec.grants.mounts, &known.items[i]) &&
		    !mount_list_find_like(&creation->typed_spec.grants.mounts, &known.items[i]))
			mount_list_put(then, &known.items[i]);
}

/* Fills in what the typed value replaces. Variables, labels and patterns only add. */
static void choose_replaced(struct sandbox_spec *then, const struct refresh *refresh,
			    const struct spec_field *field)
{
	const struct mount_list *mounts = &refresh->spec.grants.mounts;

	if (field == SPEC_FIELD(grants.publish))
		spec_copy_field(then, &refresh->spec, field);
	for (size_t i = 0; field->kind == FIELD_MOUNTS && i < mounts->count; i++)
		if (mounts->items[i].of_project)
			mount_list_put(&then->grants.mounts, &mounts->items[i]);
	if (field->kind == FIELD_MOUNTS)
		add_known_mounts(&then->grants.mounts, refresh);
}

/* The config's part of the change. False if it has none. */
static bool follow_config(struct refresh *refresh, const struct spec_field *field, bool may_write)
{
	const struct creation *creation = refresh->creation;
	cJSON **config = &refresh->spec.record.config;
	const cJSON *last = json_get(*config, field->key);
	AUTO(cJSON_Delete) cJSON *now = spec_get(&creation->spec, field);
	AUTO(spec_release) struct sandbox_spec then = { 0 };
	bool was_known = !cJSON_IsNull(last);

	if (cJSON_Compare(last, now, true) || (!last && !now))
		return false;
	if (!may_write || (was_known && !takes_from_config(field)))
		return was_known;
	if (was_known && spec_set(&then, field, last, &(struct err){ 0 }))
		spec_merge_field(&refresh->spec, field, &then, &creation->spec);
	if (!*config)
		*config = cJSON_CreateObject();
	cJSON_DeleteItemFromObjectCaseSensitive(*config, field->key);
	if (now)
		json_add(*config, field->key, take_ptr(&now));
	refresh->changed = true;
	return !was_known;
}

/* A running sandbox keeps the value that a variable had at its start. */
static bool is_passed_on(const struct creation *creation, const char *word)
{
	const char *name = skip_prefix(word, "--env=");

	return name && !strchr(name, '=') &&
	       strlist_contains(&creation->typed_spec.defaults.env, name);
}

/* An attachment takes any user, and the config's needs no warning. */
static bool asks_for_other_user(const struct refresh *refresh)
{
	const struct creation *creation = refresh->creation;

	return !creation->attaches && creation->typed_spec.attach.user &&
	       (refresh->spec.attach.user || !streq(creation->spec.attach.user, "root"));
}

/* An attachment starts whichever agent it names, if the guest has that program. */
static void note_other_agent(const struct refresh *refresh)
{
	const char *agent = refresh->creation->spec.attach.coding_agent;

	report_note("'%s' was made without %s, so it gets no API key or network for it; "
		    "`esq recreate --agent %s` sets those up",
		    refresh->creation->name, agent, agent);
}

static void warn_of_lacking(const struct refresh *refresh, const struct spec_field *field,
			    bool would_take)
{
	const struct creation *creation = refresh->creation;
	AUTO(strlist_release) struct strlist wanted = { 0 };
	AUTO(strlist_release) struct strlist has = { 0 };

	if (field == SPEC_FIELD(attach.user) && !asks_for_other_user(refresh))
		return;
	if (field == SPEC_FIELD(attach.coding_agent) && creation->attaches) {
		if (!spec_same_field(&creation->spec, &refresh->spec, field))
			note_other_agent(refresh);
		return;
	}
	spec_field_words(&creation->spec, field, &wanted);
	spec_field_words(&refresh->spec, field, &has);

	/* An empty list has no words, and nor has a key that only --spec can give. */
	if (!wanted.count && !spec_same_field(&creation->spec, &refresh->spec, field))
		report_warning("'%s' exists, and keeps its %s; `esq %s` can change that",
			       creation->name, field->key, field->changes ? "update" : "recreate");
	for (size_t i = 0; i < wanted.count; i++) {
		const char *word = wanted.items[i], *variable = skip_prefix(word, "--env=");

		/* A variable's value may be a secret. */
		int len = (int)(variable ? (size_t)(variable - word) + strcspn(variable, "=")
					 : strlen(word));

		if (strlist_contains(&has, word) &&
		    (refresh->is_stopped || !is_passed_on(creation, word)))
			continue;
		if (would_take && refresh->is_here)
			report_warning("'%s' is running, so %.*s has no effect; stop it first",
				       creation->name, len, word);
		else
			report_warning("'%s' exists, so %.*s has no effect; `esq %s` applies it",
				       creation->name, len, word,
				       field->changes ? "update" : "recreate");
	}
}

static void refresh_field(struct refresh *refresh, const struct spec_field *field)
{
	const struct creation *creation = refresh->creation;
	bool may_write = refresh->is_stopped && refresh->is_here;
	AUTO(spec_release) struct sandbox_spec then = { 0 };

	if (!spec_has(&creation->typed_spec, field)) {
		if (follow_config(refresh, field, may_write))
			warn_of_lacking(refresh, field, !may_write && takes_from_config(field));
	} else if (may_write && takes_typed(creation, field)) {
		choose_replaced(&then, refresh, field);
		spec_merge_field(&refresh->spec, field, &then, &creation->spec);
		refresh->changed = true;
	} else {
		warn_of_lacking(refresh, field, takes_typed(creation, field));
	}
}

bool refresh_sandbox(struct creation *creation, const struct client *client, struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;
	struct refresh refresh = { creation };

	if (!claim_if_stopped(client, &owner, err) || !spec_read(&refresh.spec, client->dir, err))
		return false;

	AUTO(spec_release) struct sandbox_spec before = spec_copy(&refresh.spec);

	refresh.is_stopped = owner;
	refresh.is_here = streq(refresh.spec.directory, creation->spec.directory);
	shield_keys(&creation->spec.defaults.env, &refresh.spec);
	warn_of_options(creation->typed, "install-timeout", "the sandbox exists");
	for (const struct spec_field *field = spec_fields; field->key; field++)
		if (spec_has(&creation->spec, field)
			    ? field != SPEC_FIELD(directory)
			    : config_empties_field(field) && !args_flag(creation->typed, "spec"))
			refresh_field(&refresh, field);
	spec_preserve_paths(&refresh.spec);

	bool done = !refresh.changed ||
		    (creation_approve_mounts(creation, &before, &refresh.spec.grants.mounts, err) &&
		     spec_check(&refresh.spec, err) && spec_write(&refresh.spec, client->dir, err));

	spec_release(&refresh.spec);
	return done;
}
