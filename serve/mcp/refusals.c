#include "serve/mcp/refusals.h"

#include "util/text.h"

#define MAX_SHOWN 5

static bool has_origin(const cJSON *events, const char *origin)
{
	const cJSON *event;

	cJSON_ArrayForEach(event, events)
		if (streq(text_of(event, "origin"), origin))
			return true;
	return false;
}

void refusals_report(struct tool_call *call, const char *since)
{
	/* It fails if there is no proxy. */
	AUTO(cJSON_Delete) cJSON *log = client_request(call->client, "GET", "/esq/v1/network/log",
						       NULL, &(struct err){ 0 });
	cJSON *refused = json_add_array(call->facts, "refused");
	const cJSON *event;

	cJSON_ArrayForEach(event, json_get(log, "events")) {
		const char *origin = text_of(event, "origin");

		if (!streq(text_of(event, "decision"), "denied") ||
		    strcmp(text_of(event, "timestamp"), since) < 0 || has_origin(refused, origin) ||
		    cJSON_GetArraySize(refused) == MAX_SHOWN)
			continue;
		json_add(refused, NULL, cJSON_Duplicate(event, true));
		tool_say(call,
			 "[the sandbox refused %s %s%s: %s. Only the user can change that: %s]",
			 text_of(event, "method"), origin, text_of(event, "path"),
			 text_of(event, "cause"), text_of(event, "hint"));
	}
}
