/* The agent's answers to DNS queries. */
#include "tests/unit/unit.h"

#include "agent/net/dns.c" /* NOLINT(bugprone-suspicious-include): the agent is in no library */

#define TYPE_A 1
#define TYPE_AAAA 28

static uint8_t reply[DNS_REPLY_MAX];

static struct buf question(const char *name, uint8_t type)
{
	struct buf query = { 0 };

	buf_add(&query, "id\1\0\0\1\0\0\0\0\0\0", HEADER_SIZE);
	for (size_t len; (len = strcspn(name, ".")); name += len + (name[len] == '.')) {
		buf_add_byte(&query, (uint8_t)len);
		buf_add(&query, name, len);
	}
	buf_add(&query, (uint8_t[]){ 0, 0, type, 0, 1 }, 5);
	return query;
}

/* The address in the answer, or 0. */
static uint32_t look_up(const char *name, uint8_t type)
{
	AUTO(buf_release) struct buf query = question(name, type);
	size_t len = dns_answer((uint8_t *)query.data, query.len, reply);

	assert_memory_equal(reply, "id\x81", 3);
	return reply[7] ? load_be32(reply + len - 4) : 0;
}

TEST(a_name_keeps_its_address_in_any_case)
{
	uint32_t address = look_up("Example.ORG", TYPE_A);

	assert_int_equal(address >> 17, OWN_ADDRESS >> 17);
	assert_int_equal(look_up("example.org", TYPE_A), address);
	assert_int_not_equal(look_up("example.com", TYPE_A), address);
	assert_string_equal(dns_name_of(address), "example.org");
	assert_null(dns_name_of(OWN_ADDRESS));
	assert_null(dns_name_of(0));
}

TEST(other_questions_get_no_address)
{
	assert_int_equal(look_up("example.org", TYPE_AAAA), 0);
	assert_int_equal(reply[3], HAS_RECURSION);
	assert_int_equal(look_up("new\nline.org", TYPE_A), 0);
	assert_int_equal(reply[3], HAS_RECURSION | NO_SUCH_NAME);
}

TEST(the_oldest_name_is_forgotten)
{
	uint32_t first = look_up("first.test", TYPE_A);

	for (int i = 0; i < DNS_NAME_LIMIT; i++) {
		AUTO(free) char *name = xasprintf("%d.test", i);

		assert_non_null(dns_name_of(first));
		assert_int_not_equal(look_up(name, TYPE_A), first);
	}
	assert_null(dns_name_of(first));
}

TEST(a_damaged_query_never_gives_an_odd_name)
{
	for (int i = 0; i < 3000; i++) {
		AUTO(buf_release) struct buf query = question("www.example.org", TYPE_A);

		random_mutate(&query);

		size_t len = dns_answer((uint8_t *)query.data, query.len, reply);
		const char *name = len && reply[7] ? dns_name_of(load_be32(reply + len - 4)) : "";

		assert_in_range(len, 0, query.len + 16);
		assert_int_equal(name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")], 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_keeps_its_address_in_any_case),
		cmocka_unit_test(other_questions_get_no_address),
		cmocka_unit_test(a_damaged_query_never_gives_an_odd_name),
		cmocka_unit_test(the_oldest_name_is_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
