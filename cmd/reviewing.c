#include "cmd/reviewing.h"

#include "cmd/defining.h"
#include "cmd/sandboxes.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/review/review.h"

struct client *review_client(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(args_operand(args, 0), err);

	if (!client && args_operand(args, 0) && access(args_operand(args, 0), F_OK) == 0)
		err_hint(err, "put paths after two dashes: %s -- %s", args->path,
			 args_operand(args, 0));
	return client && (owner_is_alive(client->dir) || ensure_running(client, err))
		       ? take_ptr(&client)
		       : NULL;
}

cJSON *review_request(const struct client *client, const struct args *args, const char *route,
		      cJSON *body, struct err *err)
{
	AUTO(free) char *cwd = getcwd(NULL, 0);
	cJSON *paths = args->rest && args->rest[0] ? json_add_array(body, "paths") : NULL;

	if (cwd)
		json_add_string(body, "cwd", cwd);
	if (args_value(args, "mount"))
		json_add_string(body, "mount", args_value(args, "mount"));
	for (const char *const *path = args->rest; path && *path; path++)
		if (!add_path_field(paths, NULL, *path, err))
			return NULL;
	return client_request(client, "POST", route, body, err);
}

char *shown_path(const cJSON *change)
{
	struct buf text = { 0 };

	text_add_one_line(&text, json_string(json_get(change, "path")));
	if (streq(json_string(json_get(change, "type")), "directory"))
		buf_add_byte(&text, '/');
	return buf_detach(&text);
}

void note_hold(const cJSON *change)
{
	const char *hold = json_string(json_get(change, "held"));
	AUTO(free) char *path = shown_path(change);

	if (!hold)
		return;
	if (streq(hold, "runsCode"))
		report_note("held back until `esq apply --held`, since it can run code: %s", path);
	else if (streq(hold, "special"))
		report_note("never applied, since it is no file, link or directory: %s", path);
	else
		report_note("not applied, since it would replace something hidden or held: %s",
			    path);
}

static bool keep_unapplied(const struct client *client, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *kept = client_request(client, "POST", "/esq/v1/keep", NULL, err);

	review_report_kept(kept);
	return kept;
}

static bool is_defined_with_cow(const struct client *client)
{
	AUTO(definition_release) struct definition definition = { 0 };

	return definition_read(&definition, client->dir, &(struct err){ 0 }) &&
	       definition_value(&definition, "--mount-cow");
}

bool keep_before_removal(const struct args *args, const struct client *client, struct err *err)
{
	if (args_flag(args, "discard") || !is_defined_with_cow(client) ||
	    (ensure_running(client, err) && keep_unapplied(client, err)))
		return true;
	err_wrap(err, "'%s' stays, since it may have unapplied changes", client->name);
	return err_hint(err, "add --discard to give them up");
}

static bool runs_with_cow(const struct client *client)
{
	AUTO(cJSON_Delete) cJSON *reply =
		client_request(client, "GET", "/mounts", NULL, &(struct err){ 0 });
	const cJSON *mount;

	cJSON_ArrayForEach(mount, json_get(reply, "mounts"))
		if (json_get(mount, "copyOnWrite"))
			return true;
	return false;
}

/* One that is still starting has no changes, and most routes would wait for it. */
static bool is_ready(const struct client *client)
{
	AUTO(cJSON_Delete) cJSON *status =
		client_request(client, "GET", "/esq/v1/status", NULL, &(struct err){ 0 });

	return cJSON_IsTrue(json_get(status, "ready"));
}

/* An unnamed server's own words at its end may go to a log that nobody reads. */
bool keep_before_stop(const struct client *client, bool force, struct err *err)
{
	if (client->name || !is_ready(client) || !runs_with_cow(client))
		return true;
	if (force)
		report_warning("the unapplied changes in --mount-cow are given up");
	if (force || keep_unapplied(client, err))
		return true;
	err_wrap(err, "the server goes on");
	return err_hint(err, "apply its changes, or give them up with `esq stop --force`");
}

void note_changes_held_by(const struct client *client, const char *what)
{
	if (client->name ? is_defined_with_cow(client) : runs_with_cow(client))
		report_note(COW_HELD_NOTE, what);
}
