#include "sandbox/visit.h"

#include "sandbox/lifecycle.h"
#include "sandbox/presence.h"

/* 0 if the owner does not answer. */
static int64_t owner_pid(const cJSON *status)
{
	int64_t pid = 0;

	json_int(json_get(status, "pid"), 1, INT32_MAX, &pid);
	return pid;
}

static cJSON *ask(const struct client *client, const char *path)
{
	return client_request(client, "GET", path, NULL, &(struct err){ 0 });
}

bool visit_begin(const struct client *client, bool is_new, int64_t *started, struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;

	if (!claim_if_stopped(client, &owner, err))
		return false;
	if (owner)
		presence_clear_marks(client->dir);
	if (!(owner ? start_claimed(owner, NULL, err) : ensure_running(client, err)))
		return false;

	AUTO(cJSON_Delete) cJSON *status = owner || is_new ? ask(client, "/esq/v1/status") : NULL;

	*started = owner_pid(status);
	return true;
}

const char *visit_reason_to_stay(const struct client *client, int64_t started)
{
	if (!presence_is_last(client->presence))
		return "another command is using it";

	AUTO(cJSON_Delete) cJSON *status = ask(client, "/esq/v1/status");
	AUTO(cJSON_Delete) cJSON *health = ask(client, "/health");

	if (owner_pid(status) != started)
		return "another command has started it since";
	if (presence_has_mark(client->dir, MARK_KEPT))
		return "another command asked for that";
	if (json_get(status, "url"))
		return "its port is open";
	if (cJSON_GetNumberValue(json_get(health, "activeCommands")) > 0)
		return "another command is using it";
	if (presence_has_mark(client->dir, MARK_DETACHED) && guest_runs_programs(client))
		return "a detached command is running";
	return NULL;
}
