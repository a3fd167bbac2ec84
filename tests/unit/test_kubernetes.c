#include "tests/unit/unit.h"

#include "serve/gateway/gateway.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/kubernetes/grant.h"
#include "serve/gateway/kubernetes/mirror.h"
#include "serve/gateway/kubernetes/pod_state.h"

#define NAMES 6
#define CHANGES 60

DEFINE_AUTO(mirror_free, struct mirror *)

static void summarize(const cJSON *object, struct buf *summary)
{
	buf_add_str(summary, text_of(json_get(object, "metadata"), "resourceVersion"));
}

static cJSON *new_object(size_t name, size_t version)
{
	AUTO(free) char *text = xasprintf(
		"{\"metadata\": {\"name\": \"%zu\", \"resourceVersion\": \"%zu\"}}", name, version);

	return json_parse(text, strlen(text), &(struct err){ 0 });
}

static size_t version_in(struct mirror *mirror, size_t name)
{
	return mirror_get(mirror, (char[]){ (char)('0' + name), 0 }, NULL);
}

/* An API server's history: each object's version after each change, or 0 while there is none. */
struct history {
	size_t versions[CHANGES + 1][NAMES];
	size_t changed[CHANGES + 1];
};

static void make_history(struct history *history)
{
	for (size_t at = 1; at <= CHANGES; at++) {
		size_t name = history->changed[at] = random_below(NAMES);

		memcpy(history->versions[at], history->versions[at - 1], sizeof(size_t[NAMES]));
		history->versions[at][name] =
			history->versions[at][name] && random_below(2) ? 0 : at;
	}
}

/* Of any moment. One that is of the present or later must show. */
static void give_reply(struct mirror *mirror, const struct history *history, size_t present)
{
	size_t name = random_below(NAMES), version = history->versions[random_below(CHANGES)][name];
	AUTO(cJSON_Delete) cJSON *object = new_object(name, version);

	mirror_note(mirror, object);
	if (version && (version >= present || version == history->versions[CHANGES][name]))
		assert_true(version_in(mirror, name) >= version);
}

static void give_list(struct mirror *mirror, const struct history *history, size_t at)
{
	for (size_t name = 0; name < NAMES; name++) {
		AUTO(cJSON_Delete) cJSON *page = new_object(0, at);
		cJSON *items = json_add_array(page, "items");

		if (history->versions[at][name])
			json_add(items, NULL, new_object(name, history->versions[at][name]));
		mirror_take_page(mirror, page, !name, name == NAMES - 1);
		give_reply(mirror, history, at);
	}
}

static void give_event(struct mirror *mirror, const struct history *history, size_t at)
{
	AUTO(cJSON_Delete) cJSON *event = cJSON_CreateObject();
	AUTO(buf_release) struct buf line = { 0 };
	AUTO(buf_release) struct buf in = { 0 };
	size_t name = history->changed[at];

	json_add_string(event, "type", history->versions[at][name] ? "MODIFIED" : "DELETED");
	json_add(event, "object", new_object(name, at));
	json_print(&line, event);
	buf_add_byte(&line, '\n');
	for (size_t len; line.len; buf_consume(&line, len)) {
		buf_add(&in, line.data, len = 1 + random_below(line.len));
		assert_true(mirror_take_events(mirror, &in));
	}
	give_reply(mirror, history, at);
}

TEST(lists_events_and_late_replies_end_in_the_servers_state)
{
	for (int round = 0; round < 300; round++) {
		AUTO(mirror_free) struct mirror *mirror = mirror_new(summarize);
		struct history history = { 0 };

		make_history(&history);
		for (size_t at = 1; at <= CHANGES; at++) {
			if (random_below(8)) {
				give_event(mirror, &history, at);
			} else {
				at += random_below(CHANGES - at + 1);
				give_list(mirror, &history, at);
			}
			assert_int_equal(mirror_position(mirror), at);
		}
		for (size_t name = 0; name < NAMES; name++)
			assert_int_equal(version_in(mirror, name), history.versions[CHANGES][name]);
	}
}

TEST(an_expired_watch_and_an_endless_event_ask_for_a_list)
{
	AUTO(mirror_free) struct mirror *mirror = mirror_new(summarize);
	AUTO(buf_release) struct buf in = { 0 };

	buf_add_str(&in, "{\"type\":\"ERROR\",\"object\":{\"metadata\":{},\"code\":410}}\n");
	assert_false(mirror_take_events(mirror, &in));
	memset(buf_reserve(&in, WATCH_EVENT_MAX), ' ', WATCH_EVENT_MAX);
	buf_commit(&in, WATCH_EVENT_MAX);
	assert_true(mirror_take_events(mirror, &in));
	buf_add_byte(&in, ' ');
	assert_false(mirror_take_events(mirror, &in));
}

#define CONDITION(type, status, reason) \
	"{\"type\":\"" type "\",\"status\":\"" status "\",\"reason\":\"" reason "\"}"
#define READY CONDITION("Ready", "True", "")
#define POD(metadata, status) \
	"{\"metadata\":{" metadata "},\"status\":{\"podIP\":\"10.0.0.1\"," status "}}"
#define WITH(conditions) "\"conditions\":[" conditions "]"
#define DELETED "\"deletionTimestamp\":\"2026-01-02T03:04:05Z\""

static const struct {
	const char *text;
	enum pod_phase phase;
} pods[] = {
	{ POD("", WITH("")), POD_UNPLACED },
	{ POD("", WITH(CONDITION("PodScheduled", "False", "Unschedulable"))), POD_NO_ROOM },
	{ POD("", "\"phase\":\"Failed\",\"reason\":\"OutOfmemory\""), POD_NO_ROOM },
	{ POD("",
	      "\"containerStatuses\":[{\"state\":{\"waiting\":{\"reason\":\"ErrImagePull\"}}}]"),
	  POD_STUCK },
	{ POD("", WITH(READY)), POD_SERVING },
	{ POD(DELETED, WITH(READY)), POD_LOST },
	{ POD(DELETED,
	      WITH(READY "," CONDITION("DisruptionTarget", "True", "EvictionByEvictionAPI"))),
	  POD_EVICTED },
	{ POD(DELETED, WITH(CONDITION("DisruptionTarget", "True", "DeletionByTaintManager"))),
	  POD_LOST },
	{ POD("", "\"phase\":\"Failed\"," WITH(READY)), POD_LOST },
};

static struct pod pod_from(const char *text, size_t len)
{
	AUTO(cJSON_Delete) cJSON *object = json_parse(text, len, &(struct err){ 0 });
	struct pod pod;

	pod_read(&pod, object);
	return pod;
}

TEST(the_phases_of_a_pod)
{
	for (size_t i = 0; i < ARRAY_SIZE(pods); i++)
		assert_int_equal(pod_from(pods[i].text, strlen(pods[i].text)).phase, pods[i].phase);
	for (int round = 0; round < 20000; round++) {
		AUTO(buf_release) struct buf text = { 0 };

		buf_add_str(&text, RANDOM_ITEM(pods).text);
		random_mutate(&text);

		struct pod pod = pod_from(buf_str(&text), text.len);

		assert_true(pod.phase != POD_SERVING || *pod.address);
		assert_true(pod.phase != POD_LOST || *pod.reason);
	}
}

TEST(a_grant_cannot_be_changed_and_opens_one_export)
{
	const struct grant writer = { { "folder" }, { "1x2" }, true, 1000 };
	const struct grant reader = { { "folder" }, { "1x2" }, false, 1000 };
	struct grant read;

	gateway.dir = ".";
	assert_true(tokens_open(&(struct err){ 0 }));

	AUTO(free) char *text = grant_print(&writer);

	assert_true(grant_parse(text, 1000, &read) && read.writes);
	assert_string_equal(read.label.text, "1x2");
	assert_false(grant_parse(text, 1001, &read));
	for (int round = 0; round < 20000; round++) {
		AUTO(buf_release) struct buf changed = { 0 };

		buf_add_str(&changed, text);
		random_mutate(&changed);
		assert_int_equal(grant_parse(buf_str(&changed), 0, &read),
				 streq(buf_str(&changed), text));
	}
	assert_true(grant_allows(&writer, "PUT", "manifests", "1x2"));
	assert_false(grant_allows(&writer, "PUT", "manifests", "1x3"));
	assert_false(grant_allows(&writer, "DELETE", "parts", "a"));
	assert_true(grant_allows(&reader, "GET", "parts", "a"));
	assert_false(grant_allows(&reader, "PUT", "parts", "a"));
	assert_false(grant_allows(&reader, "GET", "manifests", "1x3"));
	assert_false(grant_allows(&reader, "GET", "parts", NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lists_events_and_late_replies_end_in_the_servers_state),
		cmocka_unit_test(an_expired_watch_and_an_endless_event_ask_for_a_list),
		cmocka_unit_test(the_phases_of_a_pod),
		test_in_temp_dir(a_grant_cannot_be_changed_and_opens_one_export),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
