#include "cmd/lifecycle/review_client.h"

#include "cmd/lifecycle/named.h"
#include "cmd/options/mounts.h"
#include "sandbox/client_review.h"
#include "sandbox/spec_file.h"
#include "util/report.h"
#include "util/text.h"

struct client *review_client(const struct args *args, struct err *err)
{
	AUTO(client_free) struct client *client = client_for_review(args_operand(args, 0), err);

	if (!client && args_operand(args, 0) && access(args_operand(args, 0), F_OK) == 0)
		err_hint(err, "put paths after two dashes: %s -- %s", args->path,
			 args_operand(args, 0));
	return client && (owner_is_alive(client->dir) || ensure_running(client, err))
		       ? take_ptr(&client)
		       : NULL;
}

static bool add_scope(cJSON *body, const struct args *args, struct err *err)
{
	AUTO(free) char *cwd = getcwd(NULL, 0);
	cJSON *paths = args->rest && args->rest[0] ? json_add_array(body, "paths") : NULL;

	if (cwd)
		json_add_string(body, "cwd", cwd);
	if (args_value(args, "mount"))
		json_add_string(body, "mount", args_value(args, "mount"));
	for (const char *const *path = args->rest; path && *path; path++)
		if (!add_path_field(paths, NULL, *path, err))
			return false;
	return true;
}

cJSON *review_request(const struct client *client, const struct args *args, const char *route,
		      cJSON *body, struct err *err)
{
	return add_scope(body, args, err) ? client_request(client, "POST", route, body, err) : NULL;
}

cJSON *review_request_list(const struct client *client, const struct args *args, const char *route,
			   cJSON *body, struct err *err)
{
	if (!isatty(STDOUT_FILENO) || args_flag(args, "show-ignored") || args_flag(args, "json"))
		return review_request(client, args, route, body, err);
	return add_scope(body, args, err) ? client_request_folded(client, route, body, err) : NULL;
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

	if (json_get(change, "incomplete"))
		report_warning("held back until `esq apply --incomplete`, since a crash may have "
			       "cut it short: %s",
			       path);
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

void note_changes_held_by(const struct client *client, const char *what)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	if (spec_read(&spec, client->dir, &(struct err){ 0 }) &&
	    mount_list_count_cow(&spec.grants.mounts))
		report_note(COW_HELD_NOTE, what);
}
