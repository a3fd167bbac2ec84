#include "sandbox/unapplied.h"

#include <sys/statvfs.h>

#include "sandbox/lifecycle.h"
#include "sandbox/named.h"
#include "sandbox/presence.h"
#include "sandbox/rescue.h"
#include "sandbox/spec_vm.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "vm/history.h"
#include "vm/review/review.h"

#define ANSWER_MS 8000

bool host_disk_is_full(const char *dir)
{
	struct statvfs fs;

	return statvfs(dir, &fs) == 0 && fs.f_blocks && (uint64_t)fs.f_bavail * fs.f_frsize < MIB;
}

/* Of what review_keep returned, a mount whose work is not all in it; or NULL. */
static const cJSON *find_partial(const cJSON *kept)
{
	const cJSON *mount;

	cJSON_ArrayForEach(mount, json_get(kept, "kept"))
		if (cJSON_IsFalse(json_get(mount, "whole")))
			break;
	return mount;
}

/* Takes what review_keep returned, and tells the user of it. Fails unless all work is in it. */
static bool report_whole(cJSON *result, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *kept = result;
	const cJSON *partial = find_partial(kept);

	review_report_kept(kept);
	if (!partial)
		return kept;
	return err_set(err, ERR_CONFLICT,
		       "a patch and a bundle cannot hold all of the changes to %s",
		       json_string(json_get(partial, "hostPath")));
}

/* Handing over changes has a long time limit, which a hung guest would use up. */
static bool check_not_hung(const struct client *client, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *reply = client_request(client, "GET", "/esq/v1/ping", NULL, err);

	return reply || err->code != ERR_GUEST_LOST ||
	       err_hint(err, "end it with `esq stop --force` and try again");
}

static cJSON *keep_through(const struct client *client, struct err *err)
{
	return client_request(client, "POST", "/esq/v1/keep", NULL, err);
}

static void note_rescue(const char *home)
{
	AUTO(free) char *name = rescue_name(home);

	report_note("the VM's disk stays, as the stopped sandbox '%s'; see `esq diff %s`", name,
		    name);
}

/* Nothing can listen on port 0, so an agent that lives ends the connection at once. */
static bool guest_answers(struct vm *vm)
{
	AUTO(close) int probe = vm_connect(vm, 0, &(struct err){ 0 });

	return probe >= 0 && wait_fd(probe, POLLIN, now_ms() + ANSWER_MS) &&
	       !wait_fd(vm_failure_fd(vm), POLLIN, now_ms());
}

enum disk_fate keep_at_end(struct vm *vm, const char *home)
{
	struct err failure = { 0 };

	if (!home || !rescue_is_due(home))
		return DISK_GOES;

	bool answers = guest_answers(vm);

	if (answers && report_whole(review_keep(vm, &failure), &failure)) {
		rescue_cancel(home);
		return DISK_GOES;
	}
	if (answers)
		report_warning("%s", failure.message);
	note_rescue(home);
	return answers ? DISK_STAYS : DISK_STAYS_AS_IT_IS;
}

/* An unnamed server's own words at its end may go to a log that nobody reads. */
bool keep_before_stop(const struct client *client, bool force, struct err *err)
{
	if (client->name || !rescue_is_due(client->dir) ||
	    (!force && check_not_hung(client, err) && report_whole(keep_through(client, err), err)))
		return true;

	/* The guest may have writes in its memory that its disk had no room for. */
	if (!force && host_disk_is_full(client->dir)) {
		err_wrap(err, "the server goes on");
		return err_hint(err, "make room in %s, or apply its changes", client->dir);
	}
	if (!force)
		report_warning("%s", err->message);
	note_rescue(client->dir);
	return true;
}

/* Boots a stopped sandbox for this alone, so it needs no network, secret, port or other folder. */
static bool keep_from_disk(const struct owner *owner, const struct sandbox_spec *spec,
			   const struct mount_list *copies, struct err *err)
{
	AUTO(free) char *image = pinned_image_dir(owner->dir);
	struct vm_options options;

	if (!copies->count)
		return true;
	if (!spec_vm_options(spec, &options, err))
		return false;
	options.mounts.specs = copies->items;
	options.mounts.count = copies->count;
	options.network = (struct network_options){ 0 };
	options.recipe = (struct recipe_options){ 0 };
	options.env = NULL;
	options.image = image;
	options.home = owner->dir;
	options.name = path_name(owner->dir);

	AUTO(vm_stop) struct vm *vm = vm_start(&options, err);

	if (!vm)
		return false;

	bool whole = report_whole(review_keep(vm, err), err);

	vm_shut_down(vm, &(struct err){ 0 });
	return whole;
}

static bool keep_all_from_disk(const struct owner *owner, const struct sandbox_spec *spec,
			       struct err *err)
{
	const struct mount_list *mounts = &spec->grants.mounts, *aside = &spec->record.set_aside;
	AUTO(mount_list_release) struct mount_list copies = { 0 };

	for (size_t i = 0; i < mounts->count; i++)
		if (mounts->items[i].copy_on_write)
			mount_list_put(&copies, &mounts->items[i]);
	if (!keep_from_disk(owner, spec, &copies, err))
		return false;

	/* One at a time, since their names and places may clash. */
	for (size_t i = 0; i < aside->count; i++) {
		const struct mount_spec *mount = &aside->items[i];

		if (keep_from_disk(owner, spec, &(struct mount_list){ &aside->items[i], 1 }, err))
			continue;
		return !*err->hint &&
		       err_hint(err,
				"with `esq update`, give it a copy-on-write mount of %s named %s "
				"again, and apply them",
				mount->host_path, mount->name);
	}
	return true;
}

/* A start from a checkpoint may go on without one. */
static bool runs_with_every_copy(const struct client *client, const struct sandbox_spec *spec)
{
	AUTO(cJSON_Delete) cJSON *reply =
		client_request(client, "GET", "/mounts", NULL, &(struct err){ 0 });
	const cJSON *mount;
	size_t count = 0;

	cJSON_ArrayForEach(mount, json_get(reply, "mounts"))
		count += json_get(mount, "copyOnWrite") != NULL;
	return count >= mount_list_count_cow(&spec->grants.mounts);
}

/* Whether nothing can write in it. If so, newcomers wait for as long as presence is open. */
static bool is_idle(const struct client *client, int presence)
{
	AUTO(cJSON_Delete) cJSON *status =
		client_request(client, "GET", "/esq/v1/status", NULL, &(struct err){ 0 });

	return presence_is_last(presence) && !json_get(status, "url") &&
	       !guest_runs_programs(client);
}

static struct owner *keep_and_claim(const struct client *client, const struct sandbox_spec *spec,
				    struct err *err)
{
	AUTO(close) int presence = presence_take(client->dir, &(struct err){ 0 });
	AUTO(owner_release) struct owner *owner = NULL;

	if (!claim_if_stopped(client, &owner, err) || (!owner && !check_not_hung(client, err)))
		return NULL;

	/* For a busy one this is only a trial, so that a refusal leaves its programs running. */
	if (!owner && !spec->record.set_aside.count && runs_with_every_copy(client, spec)) {
		bool is_final = is_idle(client, presence);
		cJSON *kept = keep_through(client, err);

		if (is_final || !kept || find_partial(kept))
			return report_whole(kept, err) ? stop_and_claim(client, true, err) : NULL;
		cJSON_Delete(kept);
	}

	bool whole = (owner || (owner = stop_and_claim(client, false, err))) &&
		     keep_all_from_disk(owner, spec, err);

	return whole ? take_ptr(&owner) : NULL;
}

static bool explain_stay(const char *name, const struct err *failure, struct err *err)
{
	*err = *failure;
	err_wrap(err, "'%s' stays, since it may have unapplied changes", name);
	if (*failure->hint)
		return err_hint(err, "%s; or add --discard to give them up", failure->hint);
	return err_hint(
		err, "take them with `esq apply %s` or `esq cp`, or add --discard to give them up",
		name);
}

bool keep_and_remove(const struct client *client, bool discard, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	struct err failure = { 0 };

	if (!discard && !spec_read(&spec, client->dir, &failure)) {
		err_hint(&failure, "mend that file, or keep the disk with `esq save`");
		return explain_stay(client->name, &failure, err);
	}

	bool keeps = mount_list_count_cow(&spec.grants.mounts) || spec.record.set_aside.count;
	AUTO(owner_release) struct owner *owner =
		keeps ? keep_and_claim(client, &spec, &failure) : stop_and_claim(client, true, err);

	if (!owner && keeps)
		return explain_stay(client->name, &failure, err);
	return owner && named_remove(owner, err);
}
