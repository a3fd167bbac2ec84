#include "tests/unit/unit.h"

#include "util/strlist.h"
#include "vm/net/ports/spec.h"

/* The spec in its longest form, or NULL if it is refused. */
static char *respell(const char *text, bool from_guest)
{
	struct port_spec spec;
	struct err err;

	if (!(from_guest ? port_spec_guest : port_spec_publish)(text, &spec, &err))
		return NULL;

	AUTO(free) char *end = port_spec_host_end(&spec);

	return from_guest ? xasprintf("%u:%s", spec.guest_port, end)
			  : xasprintf("%s:%u", end, spec.guest_port);
}

static void assert_means(bool from_guest, const char *const *pairs)
{
	for (; *pairs; pairs += 2) {
		AUTO(free) char *meant = respell(pairs[0], from_guest);

		assert_string_equal(meant ? meant : "refused", pairs[1]);
	}
}

TEST(spellings)
{
	assert_means(false, STRINGS("80", "127.0.0.1:80:80", "0:80", "127.0.0.1:0:80",
				    "0.0.0.0:1:65535", "0.0.0.0:1:65535", "[::1]:1:2", "[::1]:1:2",
				    "LocalHost:1:2", "127.0.0.1:1:2", "a.test:1:2", "refused"));
	assert_means(true, STRINGS("80", "80:127.0.0.1:80", "1:2", "1:127.0.0.1:2", "1:DB.test:2",
				   "1:db.test:2", "1:[::1]:2", "1:[::1]:2", "127.0.0.1:1:a:2",
				   "1:a:2", "10.0.2.101:1:2", "refused", "0:1", "refused"));
	for (const char *const *bad = STRINGS("", ":", "0", "1:", "1:0", "65536", "-1", "1:2:3",
					      "1:2:3:4", "[::1:1:2", "80/udp");
	     *bad; bad++)
		assert_true(!respell(*bad, false) && !respell(*bad, true));
}

TEST(whatever_is_accepted_reads_back_the_same)
{
	static const char *const samples[] = { "1.2.3.4:80:81", "80:[::1]:81", "80:a.b:81", "8:9" };

	for (int round = 0; round < 20000; round++) {
		AUTO(buf_release) struct buf text = { 0 };

		buf_add_str(&text, RANDOM_ITEM(samples));
		random_mutate(&text);

		AUTO(free) char *first = respell(buf_str(&text), round % 2);

		if (first)
			assert_means(round % 2, STRINGS(first, first));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spellings),
		cmocka_unit_test(whatever_is_accepted_reads_back_the_same),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
