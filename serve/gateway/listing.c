/* The routes that show sandboxes. */
#include "serve/gateway/backend.h"
#include "serve/gateway/call.h"
#include "serve/gateway/descriptions.h"
#include "serve/gateway/list_filter.h"
#include "serve/gateway/routes.h"
#include "util/text.h"

bool gateway_describe(struct request *request, struct err *err)
{
	const struct call *call = call_of(request);

	if (!call_find_sandbox(request, request->segments.items[0], err))
		return false;

	cJSON *details = describe_details(&call->record, call->client);

	add_access_tokens(details, &call->record);
	return reply_status(request, 200, details);
}

static bool find_places(struct request *request, const struct list_filter *filter,
			struct strlist *places, struct err *err)
{
	AUTO(strlist_release) struct strlist ids = { 0 };
	const struct call *call = call_of(request);
	struct err gone = { 0 };

	if (!gateway.backend->list(&ids, err))
		return false;
	for (size_t i = 0; i < ids.count; i++)
		if (call_find_sandbox(request, ids.items[i], &gone) &&
		    list_filter_admits(filter, &call->record, gateway.backend->runs(call->client)))
			strlist_add_owned(places, list_place(filter, &call->record));
	strlist_sort_unique(places);
	return true;
}

bool gateway_list(struct request *request, struct err *err)
{
	AUTO(list_filter_release) struct list_filter filter = { 0 };
	AUTO(strlist_release) struct strlist places = { 0 };
	const struct call *call = call_of(request);
	struct err gone = { 0 };

	if (!list_filter_read(&filter, &request->query, err))
		return false;

	/* The first version of the route has no pages, and no paused sandboxes. */
	if (!skip_prefix(request->path, "/v2/")) {
		filter.paused = false;
		filter.limit = UINT64_MAX;
	}
	if (!find_places(request, &filter, &places, err))
		return false;

	cJSON *list = cJSON_CreateArray();

	for (size_t i = 0; i < places.count && i < filter.limit; i++) {
		const char *id = places.items[i] + strlen(places.items[i]) - RECORD_ID_LENGTH;

		if (call_find_sandbox(request, id, &gone))
			json_add(list, NULL, describe_details(&call->record, call->client));
	}
	if (places.count > filter.limit)
		reply_header(request, "X-Next-Token", places.items[filter.limit - 1]);
	return reply_status(request, 200, list);
}
