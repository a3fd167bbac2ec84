#include "cmd/lifecycle/unapplied.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "cmd/coding_agents/guest_setup.h"
#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/review_client.h"
#include "cmd/options/definition.h"
#include "sandbox/named.h"
#include "sandbox/presence.h"
#include "sandbox/rescue.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/history.h"
#include "vm/mounts/mounts.h"
#include "vm/review/review.h"

#define COW_PREFIX "--mount-cow="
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
static bool guest_answers(struct sandbox *sandbox)
{
	AUTO(close) int probe = sandbox_connect(sandbox, 0, &(struct err){ 0 });

	return probe >= 0 && wait_fd(probe, POLLIN, now_ms() + ANSWER_MS) &&
	       !wait_fd(sandbox_failure_fd(sandbox), POLLIN, now_ms());
}

enum disk_fate keep_at_end(struct sandbox *sandbox, const char *home)
{
	struct err failure = { 0 };

	if (!home || !rescue_is_due(home))
		return DISK_GOES;

	bool answers = guest_answers(sandbox);

	if (answers && report_whole(review_keep(sandbox, &failure), &failure)) {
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

static bool check_place(const char *path, struct err *err)
{
	AUTO(free) char *tidy = path_collapse(path);
	AUTO(free) char *real = realpath(path, NULL);
	AUTO(buf_release) struct buf quoted = { 0 };

	/* No definition records a path that is not UTF-8, so a link to one may have been there
	 * always. */
	if (real ? streq(real, tidy) || !utf8_valid(real, strlen(real)) : errno != ENOENT)
		return true;
	if (real) {
		err_set(err, ERR_CONFLICT, "its changes lie over %s, which now leads to %s", tidy,
			real);
		return err_hint(err, "put the folder back in its place");
	}
	text_add_shell_quoted(&quoted, tidy);
	err_set(err, ERR_CONFLICT, "its changes lie over %s, which is gone", tidy);
	return err_hint(err, "put the folder back, or make an empty one with `mkdir -p %s`",
			quoted.data);
}

/* The guest files its changes under the folder's real path, and would show none under another. */
static bool check_folder(const struct definition *definition, const char *word, struct err *err)
{
	const char *text = skip_prefix(word, COW_PREFIX);
	const char *resolved = json_string(json_get(definition->resolved_paths, word));
	AUTO(mount_words_release) struct mount_words words = { 0 };

	/* With no record, a link may have been there from the start. */
	if (!text || !definition->resolved_paths)
		return true;
	if (resolved)
		return check_place(resolved, err);

	size_t name_len = strcspn(text, "=/");

	if (!strchr("/~", text[text[name_len] == '=' ? name_len + 1 : 0]) &&
	    !check_place(definition->directory, err))
		return false;
	return !mount_words_parse(&words, text, &(struct err){ 0 }) || check_place(words.path, err);
}

/* Relative paths start in the sandbox's own directory. Returns the way back, for go_back. */
static int enter_project(const struct definition *definition)
{
	AUTO(close) int here = open(".", O_RDONLY | O_CLOEXEC);

	return chdir(definition->directory) == 0 ? take_fd(&here) : -1;
}

static void auto_go_back(int *here)
{
	if (*here >= 0 && fchdir(*here) < 0)
		report_warning("cannot return to the current directory");
	close_fd(here);
}

static bool check_folders(const struct definition *definition, struct err *err)
{
	for (size_t i = 0; i < definition->options.count; i++)
		if (!check_folder(definition, definition->options.items[i], err))
			return false;
	return true;
}

/* A new sandbox may have taken over options whose folders have moved since they were recorded. */
static bool resolve_moved_folders(struct definition *definition, const char *dir, struct err *err)
{
	bool any = false;

	for (size_t i = 0; i < definition->options.count; i++) {
		const char *word = definition->options.items[i];
		const char *resolved = json_string(json_get(definition->resolved_paths, word));
		AUTO(mount_words_release) struct mount_words words = { 0 };

		if (check_folder(definition, word, &(struct err){ 0 }) ||
		    !mount_words_parse(&words, word + strlen(COW_PREFIX), &(struct err){ 0 }))
			continue;

		AUTO(free) char *real = realpath(resolved ? resolved : words.path, NULL);

		if (!real)
			continue;
		cJSON_DeleteItemFromObjectCaseSensitive(definition->resolved_paths, word);
		json_add_string(definition->resolved_paths, word, real);
		any = true;
	}
	return !any || definition_write(definition, dir, err);
}

bool check_cow_folders(const char *dir, struct err *err)
{
	AUTO(definition_release) struct definition definition = { 0 };

	/* The start itself reports a damaged one. */
	if (!definition_read(&definition, dir, &(struct err){ 0 }) ||
	    !definition_value(&definition, "--mount-cow"))
		return true;

	AUTO(go_back) int here = enter_project(&definition);
	AUTO(free) char *disk = disk_dir(dir);

	if (!path_exists(disk))
		return resolve_moved_folders(&definition, dir, err);
	return check_folders(&definition, err) ||
	       err_wrap(err, "cannot start '%s'", path_name(dir));
}

/* A start after a revert may go on without one. mounts is as GET /mounts has them. */
static bool has_every_copy(const cJSON *mounts, const struct definition *definition,
			   struct err *err)
{
	const cJSON *mount;
	int missing = 0;

	for (size_t i = 0; i < definition->options.count; i++)
		missing += skip_prefix(definition->options.items[i], COW_PREFIX) != NULL;
	cJSON_ArrayForEach(mount, mounts)
		missing -= json_get(mount, "copyOnWrite") != NULL;
	if (missing <= 0)
		return true;
	err_set(err, ERR_CONFLICT, "it started without one of its copy-on-write mounts");
	return err_hint(err, "try again");
}

/* Boots a stopped sandbox for this alone, so it needs no network, secret, port or other folder. */
static bool keep_from_disk(const struct owner *owner, const struct definition *definition,
			   struct err *err)
{
	AUTO(go_back) int here = enter_project(definition);
	AUTO(args_release) struct args args = { 0 };
	AUTO(free) char *image = pinned_image_dir(owner->dir);
	struct vm_options options;
	size_t count = 0;

	if (!check_folders(definition, err) ||
	    !definition_to_options(definition, &args, &options, err))
		return false;
	for (size_t i = 0; i < options.mounts.count; i++)
		if (options.mounts.requests[i].mode == MOUNT_COPY_ON_WRITE)
			options.mounts.requests[count++] = options.mounts.requests[i];
	options.mounts.count = count;
	options.mounts.stored = true;
	options.network = (struct network_options){ 0 };
	options.recipe = (struct recipe_options){ 0 };
	options.image = image;
	options.home = owner->dir;
	options.is_errand = true;
	options.name = path_name(owner->dir);

	AUTO(sandbox_stop) struct sandbox *sandbox = sandbox_start(&options, err);

	if (!sandbox)
		return false;

	AUTO(cJSON_Delete) cJSON *mounts = cJSON_CreateArray();

	mounts_describe(sandbox_mounts(sandbox), mounts);

	bool whole = has_every_copy(mounts, definition, err) &&
		     report_whole(review_keep(sandbox, err), err);

	sandbox_shut_down(sandbox, &(struct err){ 0 });
	return whole;
}

/* One at a time, since their names and places may clash. */
static bool keep_set_aside(const struct owner *owner, struct definition *definition,
			   struct err *err)
{
	for (size_t i = 0; i < definition->set_aside.count; i++) {
		const char *word = definition->set_aside.items[i];
		AUTO(buf_release) struct buf mount = { 0 };

		definition_drop_option(definition, word);
		strlist_add(&definition->options, word);
		if (keep_from_disk(owner, definition, err))
			continue;
		text_add_shell_quoted(&mount, word + strlen(COW_PREFIX));
		if (!*err->hint)
			err_hint(err,
				 "in %s, mount it again with `esq create %s --mount %s` and apply "
				 "them",
				 definition->directory, path_name(owner->dir), mount.data);
		return false;
	}
	return true;
}

static bool runs_with_every_copy(const struct client *client, const struct definition *definition)
{
	AUTO(cJSON_Delete) cJSON *reply =
		client_request(client, "GET", "/mounts", NULL, &(struct err){ 0 });

	return has_every_copy(json_get(reply, "mounts"), definition, &(struct err){ 0 });
}

/* Whether nothing can write in it. If so, newcomers wait for as long as presence is open. */
static bool is_idle(const struct client *client, int presence)
{
	AUTO(cJSON_Delete) cJSON *status =
		client_request(client, "GET", "/esq/v1/status", NULL, &(struct err){ 0 });

	return presence_is_last(presence) && !json_get(status, "url") &&
	       !guest_runs_programs(client);
}

static struct owner *keep_and_claim(const struct client *client, struct definition *definition,
				    struct err *err)
{
	AUTO(close) int presence = presence_take(client->dir, &(struct err){ 0 });
	AUTO(owner_release) struct owner *owner = NULL;

	if (!claim_if_stopped(client, &owner, err) || (!owner && !check_not_hung(client, err)))
		return NULL;

	/* For a busy one this is only a trial, so that a refusal leaves its programs running. */
	if (!owner && !definition->set_aside.count && runs_with_every_copy(client, definition)) {
		bool is_final = is_idle(client, presence);
		cJSON *kept = keep_through(client, err);

		if (is_final || !kept || find_partial(kept))
			return report_whole(kept, err) ? stop_and_claim(client, true, err) : NULL;
		cJSON_Delete(kept);
	}

	bool whole = (owner || (owner = stop_and_claim(client, false, err))) &&
		     (!definition_value(definition, "--mount-cow") ||
		      keep_from_disk(owner, definition, err)) &&
		     keep_set_aside(owner, definition, err);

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

bool keep_and_remove(const struct args *args, const struct client *client, struct err *err)
{
	AUTO(definition_release) struct definition definition = { 0 };
	struct err failure = { 0 };
	bool keeps = !args_flag(args, "discard") &&
		     definition_read(&definition, client->dir, &(struct err){ 0 }) &&
		     (definition_value(&definition, "--mount-cow") || definition.set_aside.count);
	AUTO(owner_release) struct owner *owner =
		keeps ? keep_and_claim(client, &definition, &failure)
		      : stop_and_claim(client, true, err);

	if (!owner && keeps)
		return explain_stay(client->name, &failure, err);
	return owner && named_remove(owner, err);
}
