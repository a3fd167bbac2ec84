#include "vm/grants.h"

#include "util/files.h"
#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/proxy.h"
#include "vm/sandbox_private.h"

#define RECORD_FILE "grants.json"
#define RECORD_FORMAT 1

/* Keys that hold for one start: to treat a boot as one from a checkpoint; to take all of it. */
#define HELD "held"
#define WHOLE "whole"

/* A sandbox has none until something changes. */
static bool read_record(const char *home, cJSON **record, struct err *err)
{
	AUTO(free) char *path = home ? path_join(home, RECORD_FILE) : NULL;

	return !path || !path_exists(path) ||
	       (*record = store_read_record(home, RECORD_FILE, RECORD_FORMAT, err));
}

static bool explain_damage(const char *home, struct err *err)
{
	err_wrap(err, "cannot tell what was taken away from the sandbox");
	return err_hint(err, "to begin again from its options, remove %s/" RECORD_FILE, home);
}

static bool write_record(const char *home, const cJSON *record, struct err *err)
{
	AUTO(free) char *path = path_join(home, RECORD_FILE);

	return json_write_file(path, record, err);
}

static cJSON *describe(struct sandbox *sandbox, bool whole)
{
	AUTO(mount_grants_release) struct mount_grants mounts = { 0 };
	cJSON *record = cJSON_CreateObject();

	json_add_int(record, "version", RECORD_FORMAT);
	mounts_copy_grants(sandbox->mounts, &mounts);
	mount_grants_remember(&mounts, &sandbox->given_folders, record);
	network_remember(sandbox->network, whole, record);
	return record;
}

static bool record_change(struct sandbox *sandbox, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = describe(sandbox, false);

	return !sandbox->options.home || write_record(sandbox->options.home, record, err) ||
	       err_wrap(err, "the change is made, but would not outlast a stop");
}

static enum recall choose_recall(const struct vm_options *options, const cJSON *record)
{
	if (options->is_errand)
		return RECALL_LOSSES;
	if (cJSON_IsTrue(json_get(record, WHOLE)))
		return RECALL_WHOLE;
	return options->checkpoint || cJSON_IsTrue(json_get(record, HELD)) ? RECALL_COMMON
									   : RECALL_LOSSES;
}

bool sandbox_open_grants(struct sandbox *sandbox, struct err *err)
{
	const struct vm_options *options = &sandbox->options;
	struct network_options network = options->network;
	AUTO(mount_grants_release) struct mount_grants mounts = { 0 };
	AUTO(cJSON_Delete) cJSON *record = NULL;

	if (!read_record(options->home, &record, err))
		return explain_damage(options->home, err);
	network.recall = choose_recall(options, record);
	network.record = record;
	sandbox->renews_record = record && !options->is_errand;

	bool goes_on = network.recall != RECALL_LOSSES;

	if (!mount_grants_read(&mounts, &options->mounts, goes_on, err))
		return false;
	if (!mount_grants_recall(&mounts, record, network.recall, &sandbox->given_folders, err))
		return explain_damage(options->home, err);
	return (sandbox->network = network_create(&network, err)) &&
	       network_judge_mounts(sandbox->network, NULL, &mounts, err) &&
	       (sandbox->mounts = mounts_open(&mounts, goes_on, err));
}

bool sandbox_settle_grants(struct sandbox *sandbox, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = sandbox->renews_record ? describe(sandbox, false) : NULL;

	return !record || write_record(sandbox->options.home, record, err);
}

static struct sandbox *lock_grants(struct sandbox *sandbox)
{
	pthread_mutex_lock(&sandbox->grants_lock);
	return sandbox;
}

static void unlock_grants(struct sandbox *sandbox)
{
	pthread_mutex_unlock(&sandbox->grants_lock);
}
DEFINE_AUTO(unlock_grants, struct sandbox *)

/* A change that fails may have taken something away all the same, if only the guest was at fault.
 */
static bool finish_change(struct sandbox *sandbox, bool changed, struct err *err)
{
	return record_change(sandbox, changed ? err : &(struct err){ 0 }) && changed;
}

bool sandbox_mount(struct sandbox *sandbox, struct mount_spec *spec, const char *const *hide,
		   const char *const *guest_only, struct err *err)
{
	AUTO(unlock_grants) struct sandbox *held = lock_grants(sandbox);
	AUTO(mount_grants_release) struct mount_grants after = { 0 };
	const struct strlist *hidden = &after.globs.patterns[GLOB_HIDE];

	mounts_copy_grants(held->mounts, &after);
	mount_grants_add(&after, spec);

	size_t hidden_before = hidden->count;

	if (!sandbox_check_current(held, err) ||
	    !add_mount_patterns(&after.globs, hide, guest_only, err) ||
	    !network_judge_mounts(held->network, NULL, &after, err))
		return false;

	bool added = mounts_add(held->mounts, spec, strlist_vector(hidden) + hidden_before,
				guest_only, err);

	return finish_change(held, added, err);
}

bool sandbox_unmount(struct sandbox *sandbox, const char *which, struct err *err)
{
	AUTO(unlock_grants) struct sandbox *held = lock_grants(sandbox);

	return sandbox_check_current(held, err) &&
	       finish_change(held, mounts_remove(held->mounts, which, err), err);
}

bool sandbox_replace_policy(struct sandbox *sandbox, const cJSON *document, bool trusted,
			    struct err *err)
{
	AUTO(unlock_grants) struct sandbox *held = lock_grants(sandbox);
	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, err);
	AUTO(mount_grants_release) struct mount_grants mounts = { 0 };

	mounts_copy_grants(held->mounts, &mounts);
	if (!policy || !network_judge_mounts(held->network, policy, &mounts, err)) {
		err->kind = ERR_INVALID;
		return false;
	}
	return proxy_replace_policy(network_proxy(held->network), document, trusted, err) &&
	       record_change(held, err);
}

bool sandbox_record_grants(struct sandbox *sandbox, struct err *err)
{
	AUTO(unlock_grants) struct sandbox *held = lock_grants(sandbox);

	return record_change(held, err);
}

bool grants_bequeath(struct sandbox *running, const char *home, const char *to_home,
		     struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = NULL;

	if (running) {
		AUTO(unlock_grants) struct sandbox *held = lock_grants(running);

		record = describe(held, true);
		json_add_bool(record, WHOLE, true);
	} else if (!read_record(home, &record, err)) {
		return false;
	}
	return !record || write_record(to_home, record, err);
}

bool grants_hold_for_next_start(const char *home, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = NULL;

	if (!read_record(home, &record, err))
		return false;
	if (!record || json_get(record, HELD))
		return true;
	json_add_bool(record, HELD, true);
	return write_record(home, record, err);
}

bool grants_give_again(const char *home, const struct strlist *folders, bool policy,
		       struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record = NULL;

	if (!read_record(home, &record, err))
		return explain_damage(home, err);
	if (!record || (!folders->count && !policy))
		return true;
	for (size_t i = 0; i < folders->count; i++)
		mount_grants_give_again(record, folders->items[i]);
	if (policy)
		cJSON_DeleteItemFromObjectCaseSensitive(record, "policy");
	return write_record(home, record, err);
}
