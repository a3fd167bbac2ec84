#include "tests/unit/unit.h"

#include <ctype.h>

#include "serve/gateway/admission.h"
#include "serve/gateway/list_filter.h"
#include "util/text.h"

#define ROUNDS 2000

static struct err err;

TEST(a_host_names_only_what_it_spells)
{
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(buf_release) struct buf host = { 0 };
		uint16_t wanted = (uint16_t)(1 + random_below(UINT16_MAX)), port = 0;

		buf_printf(&host, "%u-i%020llx.localhost:8690", wanted,
			   (unsigned long long)random_u64());

		AUTO(free) char *id = sandbox_in_host(host.data, &port);

		assert_int_equal(port, wanted);
		assert_contains(host.data, id);
		random_mutate(&host);

		AUTO(free) char *other = sandbox_in_host(buf_str(&host), &port);

		assert_true(!other || (record_id_is_valid(other) && strstr(host.data, other)));
	}
}

static void add_encoded_twice(struct buf *out, const char *text)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		buf_printf(out, isalnum(*at) ? "%c" : "%%25%02X", *at);
}

TEST(any_metadata_comes_through)
{
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(list_filter_release) struct list_filter filter = { 0 };
		AUTO(strlist_release) struct strlist query = { 0 };
		AUTO(buf_release) struct buf item = { 0 };
		char texts[4][9] = { 0 };

		buf_add_str(&item, "metadata=");
		for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
			random_fill(texts[i], random_below(sizeof(texts[i])));
			buf_add_str(&item, i % 2 ? "=" : i ? "&" : "");
			add_encoded_twice(&item, texts[i]);
		}
		strlist_add(&query, item.data);
		assert_true(list_filter_read(&filter, &query, &err));
		assert_int_equal(filter.metadata.count, ARRAY_SIZE(texts));
		for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
			assert_string_equal(filter.metadata.items[i], texts[i]);
	}
}

TEST(a_time_is_the_same_in_any_zone)
{
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(list_filter_release) struct list_filter filter = { 0 };
		AUTO(strlist_release) struct strlist query = { 0 };
		int64_t seconds = 86400 + (int64_t)random_below(UINT32_MAX);
		int ms = (int)random_below(1000), minutes = (int)random_below(1441) - 720;

		strlist_printf(&query, "startedAfter=%.19s.%03d987%c%02d:%02d",
			       format_time(seconds + (int64_t)minutes * 60).text, ms,
			       minutes < 0 ? '-' : '+', abs(minutes) / 60, abs(minutes) % 60);
		assert_true(list_filter_read(&filter, &query, &err));
		assert_int_equal(filter.started_after, seconds * 1000 + ms);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_host_names_only_what_it_spells),
		cmocka_unit_test(any_metadata_comes_through),
		cmocka_unit_test(a_time_is_the_same_in_any_zone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
