/* What is left of an edited policy after a stop. */
#include "tests/unit/unit.h"

#include "vm/net/proxy/recall.h"

#define WIDE "{\"origin\":\"https://a.test\",\"subdomains\":true}"
#define STRICT "{\"origin\":\"https://x.a.test\",\"methods\":[\"GET\"]}"
#define TUNNEL "{\"tunnel\":\"db.test:5432\"}"
#define ADDED "{\"origin\":\"https://added.test\"}"

static struct policy *parse_rules(const char *rules)
{
	AUTO(free) char *text = xasprintf("{\"allow\":[%s]}", rules);
	struct err err;
	AUTO(cJSON_Delete) cJSON *document = json_parse(text, strlen(text), &err);
	struct policy *policy = policy_parse(document, NULL, &err);

	assert_non_null(policy);
	return policy;
}

static void assert_leaves(const char *base_rules, const char *edited_rules, bool base_changed,
			  const char *left)
{
	AUTO(policy_release) struct policy *base = parse_rules(base_rules);
	AUTO(policy_release) struct policy *edited = parse_rules(edited_rules);
	AUTO(policy_release) struct policy *expected = parse_rules(left);
	AUTO(cJSON_Delete) cJSON *narrowed = policy_narrow(base, edited, base_changed);

	assert_true(cJSON_Compare(narrowed, expected->document, true));
}

TEST(limits_stay_and_new_origins_go)
{
	assert_leaves(WIDE "," TUNNEL, WIDE "," STRICT "," ADDED, false, WIDE "," STRICT);
	assert_leaves(WIDE "," TUNNEL, TUNNEL, false, TUNNEL);
	assert_leaves("{\"origin\":\"https://a.test\"}", WIDE, false, "");
}

TEST(no_rule_for_subdomains_takes_over_from_a_stricter_one)
{
	assert_leaves(WIDE "," TUNNEL, WIDE "," STRICT "," TUNNEL, true, TUNNEL);
	assert_leaves(WIDE "," STRICT, WIDE, true, "");
	assert_leaves(WIDE "," STRICT "," ADDED, WIDE "," STRICT, true, WIDE "," STRICT);
}

TEST(a_lent_key_is_not_passed_on)
{
	AUTO(policy_release) struct policy *lent =
		parse_rules("{\"origin\":\"https://added.test\",\"credential\":{\"header\":\"a\","
			    "\"placeholder\":\"b\",\"secretEnv\":\"" LENT_PREFIX "KEY\"}}");
	AUTO(policy_release) struct policy *plain = parse_rules(ADDED);
	AUTO(cJSON_Delete) cJSON *left = policy_without_loans(lent);

	assert_string_equal(policy_digest(left).text, policy_digest(plain->document).text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(limits_stay_and_new_origins_go),
		cmocka_unit_test(no_rule_for_subdomains_takes_over_from_a_stricter_one),
		cmocka_unit_test(a_lent_key_is_not_passed_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
