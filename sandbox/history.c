#include "sandbox/history.h"

#include "image/checkpoint.h"
#include "sandbox/fork.h"
#include "sandbox/lifecycle.h"
#include "sandbox/pause.h"

static cJSON *post_tag(const struct client *client, const char *route, const char *tag,
		       struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_string(body, "tag", tag);
	return client_request(client, "POST", route, body, err);
}

cJSON *history_checkpoint(const struct client *client, const char *tag, struct err *err)
{
	return post_tag(client, "/esq/v1/checkpoints", tag, err);
}

bool history_delete(const struct client *client, const char *tag, struct err *err)
{
	AUTO(free) char *route = xasprintf("/esq/v1/checkpoints/%s", tag);
	AUTO(cJSON_Delete) cJSON *reply = client_request(client, "DELETE", route, NULL, err);

	return reply != NULL;
}

static bool revert_disk(const struct client *client, const char *tag, struct err *err)
{
	if (!client->name) {
		err_set(err, ERR_USAGE, "only a named sandbox can revert its disk alone");
		return err_hint(err, "revert the memory too");
	}

	AUTO(owner_release) struct owner *owner = stop_and_claim(client, false, err);

	/* Claiming the sandbox may have migrated it. */
	AUTO(checkpoint_close) struct checkpoint *checkpoint =
		owner ? checkpoint_open(owner->dir, tag, err) : NULL;

	return checkpoint && checkpoint_revert_disk(checkpoint, owner->dir, err) &&
	       pause_forget(NULL, owner->dir, err) && start_claimed(owner, NULL, err);
}

bool history_revert(const struct client *client, const char *tag, bool disk_only, struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;

	if (disk_only)
		return revert_disk(client, tag, err);
	if (!claim_if_stopped(client, &owner, err))
		return false;
	if (owner)
		return start_claimed(owner, tag, err);

	AUTO(cJSON_Delete) cJSON *reply = post_tag(client, "/esq/v1/revert", tag, err);

	return reply != NULL;
}

cJSON *history_fork(const struct client *client, const struct strlist *names, const char *tag,
		    struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	if (!claim_if_stopped(client, &owner, err))
		return NULL;
	if (owner && tag)
		return fork_sandbox(&(struct fork_request){ owner, client->name, NULL, tag, names },
				    err);
	if (owner) {
		err_set(err, ERR_NOT_RUNNING, "the sandbox '%s' is stopped", client->name);
		err_hint(err, "start it first, or fork a checkpoint with --from TAG");
		return NULL;
	}
	json_add_strings(body, "names", strlist_vector(names));
	if (tag)
		json_add_string(body, "from", tag);
	return client_request(client, "POST", "/esq/v1/fork", body, err);
}
