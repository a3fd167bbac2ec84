#include "serve/gateway/usage.h"

#include <stdatomic.h>

#include "serve/gateway/backend.h"
#include "util/text.h"
#include "util/thread.h"

/* So that a few hung guests do not add their waits up. */
#define ASKERS 16

struct round {
	struct survey *survey;
	atomic_size_t next;
};

static void *ask_owners(void *context)
{
	struct round *round = context;

	for (size_t index; (index = round->next++) < round->survey->count;) {
		struct surveyed *item = &round->survey->items[index];
		AUTO(cJSON_Delete) cJSON *reply = client_request(
			item->client, "GET", "/esq/v1/usage", NULL, &(struct err){ 0 });

		item->runs = reply || gateway.backend->runs(item->client);
		item->usage = cJSON_DetachItemFromArray(json_get(reply, "samples"), 0);
	}
	return NULL;
}

static void release_item(struct surveyed *item)
{
	record_release(&item->record);
	client_free(item->client);
	cJSON_Delete(item->usage);
}

static int compare_starts(const void *one, const void *other)
{
	int64_t first = ((const struct surveyed *)one)->record.started_at;
	int64_t second = ((const struct surveyed *)other)->record.started_at;

	return (first > second) - (first < second);
}

bool survey_take(struct survey *survey, const char *key, const struct strlist *ids, struct err *err)
{
	AUTO(strlist_release) struct strlist all = { 0 };
	struct round round = { survey };
	pthread_t askers[ASKERS - 1];
	size_t started = 0;

	if (!gateway.backend->list(&all, err))
		return false;
	survey->items = xcalloc(all.count + 1, sizeof(*survey->items));
	for (size_t i = 0; i < all.count; i++) {
		struct surveyed item = { 0 };

		if (!ids || strlist_contains(ids, all.items[i]))
			item.client = gateway.backend->find(&item.record, all.items[i],
							    &(struct err){ 0 });
		if (item.client && streq(item.record.key, key))
			survey->items[survey->count++] = item;
		else
			release_item(&item);
	}
	qsort(survey->items, survey->count, sizeof(*survey->items), compare_starts);
	while (started < ARRAY_SIZE(askers) && started + 1 < survey->count &&
	       thread_create(&askers[started], ask_owners, &round, &(struct err){ 0 }))
		started++;
	ask_owners(&round);
	while (started)
		pthread_join(askers[--started], NULL);
	return true;
}

void survey_release(struct survey *survey)
{
	for (size_t i = 0; i < survey->count; i++)
		release_item(&survey->items[i]);
	free(survey->items);
}
