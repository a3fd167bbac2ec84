/* The agent's edits of PEM bundles and Java's key stores. */
#include "tests/unit/unit.h"

#include <openssl/sha.h>

#include "util/lazy.h"

/* NOLINTBEGIN(bugprone-suspicious-include): the agent is in no library */
#include "agent/trust/sha1.c"
#include "agent/trust/stores.c"
/* NOLINTEND(bugprone-suspicious-include) */

/* These stand in for certificates: "a root" and "by esq sandbox proxy". */
#define ROOT PEM_BEGIN "\nYSByb290\n" PEM_END "\n"
#define OURS PEM_BEGIN "\nYnkgZXNxIHNh\nbmRib3ggcHJveHk=\n" PEM_END "\n"

TEST(the_checksum_is_sha1_at_every_length)
{
	for (size_t len = 0; len < 200; len++) {
		AUTO(buf_release) struct buf message = { 0 };
		uint8_t ours[SHA1_SIZE], theirs[SHA1_SIZE];

		random_fill(buf_reserve(&message, len), len);
		buf_commit(&message, len);
		SHA1((uint8_t *)message.data, len, theirs);
		sha1(&message, ours);
		assert_memory_equal(ours, theirs, SHA1_SIZE);
	}
}

TEST(only_the_proxys_ca_leaves_a_bundle)
{
	AUTO(buf_release) struct buf bundle = { 0 };

	buf_add_str(&bundle, OURS "# note\n" ROOT OURS ROOT PEM_BEGIN);
	assert_true(stores_remove_proxy_ca(&bundle));
	assert_string_equal(bundle.data, "# note\n" ROOT ROOT PEM_BEGIN);
	assert_false(stores_remove_proxy_ca(&bundle));
}

TEST(a_java_store_is_as_before_once_the_ca_has_left)
{
	AUTO(buf_release) struct buf before = { 0 };
	AUTO(buf_release) struct buf store = { 0 };

	assert_true(stores_add_to_java(&before, ROOT ROOT));
	buf_add(&store, before.data, before.len);
	assert_true(stores_add_to_java(&store, OURS));
	assert_int_equal(load_be32(store.data + JAVA_COUNT_AT), 3);
	assert_true(stores_remove_proxy_ca(&store));
	assert_int_equal(store.len, before.len);
	assert_memory_equal(store.data, before.data, before.len);

	/* As another password would make it. */
	store.data[store.len - 1] ^= 1;
	assert_false(stores_add_to_java(&store, OURS));
}

TEST(a_damaged_store_shrinks_or_stays)
{
	for (int i = 0; i < 20000; i++) {
		AUTO(buf_release) struct buf store = { 0 };

		if (i % 2)
			stores_add_to_java(&store, ROOT OURS ROOT);
		else
			buf_add_str(&store, ROOT OURS ROOT);
		random_mutate(&store);

		size_t len = store.len;

		assert_true(stores_remove_proxy_ca(&store) ? store.len < len : store.len == len);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_checksum_is_sha1_at_every_length),
		cmocka_unit_test(only_the_proxys_ca_leaves_a_bundle),
		cmocka_unit_test(a_java_store_is_as_before_once_the_ca_has_left),
		cmocka_unit_test(a_damaged_store_shrinks_or_stays),
	};

	if (!lazy_load(LAZY_SSL, &(struct err){ 0 }))
		return 1;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
