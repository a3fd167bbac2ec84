#include "sandbox/edit.h"

#include "sandbox/lifecycle.h"
#include "util/text.h"

cJSON *edit_describe(struct grants *grants)
{
	AUTO(spec_release) struct sandbox_spec spec = grants_copy_spec(grants, NULL);
	cJSON *reply = cJSON_CreateObject();

	json_add(reply, "spec", spec_to_json(&spec, false));
	return reply;
}

static cJSON *ask_owner(const struct client *client, const char *route, const cJSON *body,
			struct err *err)
{
	cJSON *reply = client_request(client, "POST", route, body, err);

	if (!reply && streq(err->message, "there is no such route"))
		err_hint(err, "an earlier esq started this sandbox; stop it, and try again");
	return reply;
}

cJSON *edit_update(const struct client *client, const struct sandbox_spec *wanted,
		   const struct strlist *reset, struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	if (!claim_if_stopped(client, &owner, err))
		return NULL;
	json_add(body, "spec", spec_to_json(wanted, false));
	json_add_strings(body, "reset", strlist_vector(reset));
	if (!owner)
		return ask_owner(client, "/esq/v1/update", body, err);

	AUTO(grants_close) struct grants *grants = grants_open(owner->dir, err);

	return grants && grants_update(grants, NULL, wanted, reset, err) ? edit_describe(grants)
									 : NULL;
}

static cJSON *edit(const struct client *client, const char *route, const char *key,
		   bool (*change)(struct grants *, struct vm *, const char *, struct err *),
		   const char *text, struct err *err)
{
	AUTO(owner_release) struct owner *owner = NULL;
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	if (!claim_if_stopped(client, &owner, err))
		return NULL;
	json_add_string(body, key, text);
	if (!owner)
		return ask_owner(client, route, body, err);

	AUTO(grants_close) struct grants *grants = grants_open(owner->dir, err);

	return grants && change(grants, NULL, text, err) ? edit_describe(grants) : NULL;
}

cJSON *edit_unmount(const struct client *client, const char *which, struct err *err)
{
	return edit(client, "/esq/v1/unmount", "mount", grants_unmount, which, err);
}

cJSON *edit_allow(const struct client *client, const char *words, struct err *err)
{
	return edit(client, "/esq/v1/network/allow", "origins", grants_allow, words, err);
}

cJSON *edit_deny(const struct client *client, const char *words, struct err *err)
{
	return edit(client, "/esq/v1/network/deny", "origins", grants_deny, words, err);
}
