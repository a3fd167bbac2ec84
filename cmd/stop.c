#include "cmd/lifecycle/review_client.h"
#include "cmd/lifecycle/several.h"
#include "sandbox/unnamed.h"
#include "util/report.h"
#include "util/text.h"

static bool listens_on(const struct client *client, uint64_t port)
{
	AUTO(cJSON_Delete) cJSON *status =
		client_request(client, "GET", "/esq/v1/status", NULL, &(struct err){ 0 });
	AUTO(free) char *suffix = xasprintf(":%u", (unsigned)port);
	const char *url = json_string(json_get(status, "url"));

	return url && has_suffix(url, suffix);
}

static bool stop_client(const struct client *client, bool force, struct err *err)
{
	AUTO(close) int watch = owner_watch_end(client->dir);

	/* One that is shutting down already would answer no question about its changes. */
	if (force)
		owner_cut_stop_short(client->dir);
	if (!keep_before_stop(client, force, err) || !client_stop(client, force, err))
		return false;
	if (force)
		unnamed_sweep();

	/* A named one has its disk, however it ended. Another may have failed to write its --save.
	 */
	return owner_hear_end(watch, err) || client->name ||
	       err_wrap(err, "the server failed as it stopped");
}

/* Port 0 stands for any. */
static bool stop_servers(uint64_t port, bool force, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	bool found = false;

	if (!unnamed_list(&dirs, err))
		return false;
	for (size_t i = 0; i < dirs.count; i++) {
		AUTO(client_free) struct client *client = client_new(dirs.items[i]);

		if (port && !listens_on(client, port))
			continue;
		if (!stop_client(client, force, err))
			return false;
		found = true;
	}
	if (port && !found)
		return err_set(err, ERR_NO_SUCH_SANDBOX,
			       "no server from this directory is on port %u", (unsigned)port);
	return true;
}

static bool stop_one(const struct args *args, const char *name, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(name, err);
	AUTO(strlist_release) struct strlist others = { 0 };

	if (!client) {
		if (!name)
			err->hint[0] = '\0'; /* which would be to start one */
		return false;
	}
	if (!stop_client(client, args_flag(args, "force"), err))
		return name && err_wrap(err, "cannot stop '%s'", name);
	if (!client->name && unnamed_list(&others, &(struct err){ 0 }) && others.count)
		report_note(
			"%zu more from this directory still running; end all with: esq stop --all",
			others.count);
	return true;
}

static int stop_run(const struct args *args, struct err *err)
{
	bool all = args_flag(args, "all");
	bool force = args_flag(args, "force");
	uint64_t port = 0;

	if (!args_uint(args, "port", 1, UINT16_MAX, &port, err))
		return -1;
	if ((args->operand_count > 0) + args_flag(args, "label") + all + (port != 0) > 1)
		return status_of(err_set(err, ERR_USAGE,
					 "give only one of NAME, --label, --port and --all"));
	return status_of(all || port ? stop_servers(port, force, err)
				     : for_each_sandbox(args, stop_one, err));
}

const struct command cmd_stop = {
	.name = "stop",
	.operands = "[NAME...]",
	.max_operands = ANY_NUMBER,
	.summary = "Stop running sandboxes",
	.description =
		"A named sandbox keeps its disk and checkpoints; its programs get SIGTERM first.\n"
		"Without NAME, stops the `esq serve` that was started first in this directory.\n"
		"Its disk stays only if no patch of the changes in --mount-cow can be kept.\n"
		"Returns once its VM has ended and its port is free.",
	.options =
		(const struct opt[]){
			LABEL_FILTER_OPTION,
			{ "port", 0, "N", "Stop this directory's server on that port" },
			{ "all", 'a', NULL,
			  "Stop all of this directory's servers, if there are any" },
			{ "force", 'f', NULL,
			  "Pull the plug: what the guest has not synced is lost" },
			{ 0 },
		},
	.run = stop_run,
};
