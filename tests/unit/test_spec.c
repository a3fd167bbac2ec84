/* A sandbox's spec: its JSON, its earlier format, and the ways in which it changes. */
#include "tests/unit/unit.h"

#include "sandbox/migrate.h"
#include "sandbox/policy_edits.h"
#include "sandbox/spec_change.h"
#include "sandbox/spec_file.h"
#include "sandbox/spec_vm.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/rules.h"

static const char full_spec[] =
	"{'version':2,'directory':'/p','labels':{'a':'b','c/d':''},"
	"'image':{'source':'alpine','packages':['git,npm'],'script':{'base64':'L/8='}},"
	"'machine':{'init':'esq','cpus':3,'memoryMiB':512,'display':true},"
	"'grants':{'mounts':[{'name':'p','hostPath':'/p','guestPaths':['/a','/b'],'mode':'cow'}],"
	"'hide':['.env'],'deny':['npm'],'rules':[{'origin':'https://a.test'}]},"
	"'attach':{'gitConfig':false},'record':{'createdAt':5,'files':{'a':'b'}}}";

/* With ' for ". */
static cJSON *parse(const char *text)
{
	AUTO(free) char *copy = xstrdup(text);

	for (char *at = copy; (at = strchr(at, '\''));)
		*at = '"';
	return json_parse(copy, strlen(copy), &(struct err){ 0 });
}

static struct sandbox_spec spec_of(const char *text)
{
	AUTO(cJSON_Delete) cJSON *object = parse(text);
	struct sandbox_spec spec = { 0 };

	assert_true(spec_from_json(&spec, object, &(struct err){ 0 }));
	return spec;
}

static void assert_json(cJSON *value, const char *expected)
{
	AUTO(cJSON_Delete) cJSON *own = value;
	AUTO(cJSON_Delete) cJSON *wanted = parse(expected);
	AUTO(buf_release) struct buf text = { 0 };

	if (own)
		json_print(&text, own);
	if (!cJSON_Compare(own, wanted, true))
		fail_msg("%s is not %s", buf_str(&text), expected);
}

TEST(json_comes_back_as_it_went_in)
{
	AUTO(spec_release) struct sandbox_spec spec = spec_of(full_spec);
	AUTO(spec_release) struct sandbox_spec copy = spec_copy(&spec);
	AUTO(cJSON_Delete) cJSON *shown = spec_to_json(&spec, false);

	assert_string_equal(spec.image.script, "/\xff");
	assert_json(spec_to_json(&copy, true), full_spec);
	assert_null(json_get(shown, "record"));
}

TEST(a_fault_names_its_key)
{
	static const char *const cases[][2] = {
		{ "[]", "a JSON object" },
		{ "{'version':3}", "version must be 2" },
		{ "{'machine':{'cpu':1}}", "no key machine.cpu" },
		{ "{'machine':{'cpus':0}}", "machine.cpus must be a whole number from 1 to 64" },
		{ "{'machine':{'init':'x'}}", "one of auto, image, esq" },
		{ "{'machine':7}", "machine must be an object" },
		{ "{'image':{'script':'a.sh'}}", "image.script must be an absolute path" },
		{ "{'image':{'source':{'base64':'AA=='}}}", "image.source must be a string" },
		{ "{'labels':{'a':1}}", "labels must be an object of strings" },
		{ "{'grants':{'hide':'.env'}}", "grants.hide must be an array of strings" },
		{ "{'grants':{'mounts':[{'hostPath':'/a'}]}}", "item 0: mode must be" },
		{ "{'grants':{'mounts':[{'hostPath':'/a','mode':'rw','readOnly':true}]}}",
		  "no key readOnly" },
		{ "{'grants':{'mounts':[{'hostPath':'/a','mode':'ro','guestPaths':['/etc']}]}}",
		  "needs its own" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(cJSON_Delete) cJSON *object = parse(cases[i][0]);
		AUTO(spec_release) struct sandbox_spec spec = { 0 };
		struct err err;

		assert_false(spec_from_json(&spec, object, &err));
		assert_contains(err.message, cases[i][1]);
	}
}

static const char old_spec[] =
	"{'version':1,'createdAt':5,'directory':'/gone','pins':{'--mount-ro=link':'/"
	"real','--run=a.sh':'d'},"
	"'options':['--memory=2G','--cpus=1','--cpus=3','--boot-timeout=1.5','--enable-display',"
	"'--run=a.sh','--agent=codex','--allow=npm','--allow=a.test','--mount-cow=.','--mount-ro="
	"link',"
	"'--mount-rw=x=/y:/srv/y:ro']}";

TEST(whatever_is_read_can_be_written_and_read_again)
{
	size_t accepted = 0;

	for (int round = 0; round < 6000; round++) {
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(spec_release) struct sandbox_spec spec = { 0 };
		AUTO(spec_release) struct sandbox_spec again = { 0 };
		struct err err;

		buf_add_str(&text, round % 2 ? old_spec : full_spec);
		random_mutate(&text);

		AUTO(cJSON_Delete) cJSON *object = parse(buf_str(&text));

		if (!object || !(round % 2 ? migrate_spec : spec_from_json)(&spec, object, &err))
			continue;

		AUTO(cJSON_Delete) cJSON *written = spec_to_json(&spec, true);

		assert_true(spec_from_json(&again, written, &err));

		AUTO(cJSON_Delete) cJSON *rewritten = spec_to_json(&again, true);

		assert_true(cJSON_Compare(written, rewritten, true));
		accepted++;
	}
	assert_true(accepted > 300);
}

TEST(version_1_is_read_whole_though_its_folders_are_away)
{
	AUTO(cJSON_Delete) cJSON *old = parse(old_spec);
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	assert_true(migrate_spec(&spec, old, &(struct err){ 0 }));
	assert_json(spec_to_json(&spec, false),
		    "{'version':2,'directory':'/gone','image':{'script':'/gone/a.sh'},"
		    "'machine':{'cpus':3,'memoryMiB':2048,'display':true,'bootTimeoutMs':1500},"
		    "'attach':{'codingAgent':'codex'},'grants':{'allow':['npm','a.test'],"
		    "'codingAgentAllow':'openai,npm,pypi,apk,apt,cargo,go','mounts':["
		    "{'name':'gone','hostPath':'/gone','guestPaths':['/mnt/"
		    "gone'],'mode':'cow','project':true},"
		    "{'name':'link','hostPath':'/real','guestPaths':['/mnt/link'],'mode':'ro'},"
		    "{'name':'x','hostPath':'/y','guestPaths':['/srv/"
		    "y'],'mode':'ro','optional':true,'project':true}]}}");
	assert_json(spec_get(&spec, SPEC_FIELD(record.files)), "{'image.script':'d'}");
}

static bool takes_labels(size_t count, int key_len, int value_len)
{
	AUTO(strlist_release) struct strlist labels = { 0 };

	for (size_t i = 0; i < count; i++)
		strlist_printf(&labels, "%0*zu=%0*d", key_len, i, value_len, 0);
	return spec_check_labels(&labels, &(struct err){ 0 });
}

TEST(labels_have_exact_limits)
{
	assert_true(takes_labels(64, 128, 1024));
	assert_false(takes_labels(65, 2, 1) || takes_labels(1, 129, 1) || takes_labels(1, 1, 1025));
}

TEST(no_spec_is_written_that_cannot_be_read)
{
	AUTO(spec_release) struct sandbox_spec spec = spec_of(full_spec);
	AUTO(spec_release) struct sandbox_spec stored = { 0 };
	struct err err;

	strlist_printf(&spec.defaults.env, "A=%0*d", (int)(SPEC_MAX_BYTES - 4 * KIB), 0);
	assert_true(spec_write(&spec, ".", &err));
	strlist_printf(&spec.defaults.env, "B=%0*d", (int)(4 * KIB), 0);
	assert_false(spec_write(&spec, ".", &err));
	assert_true(spec_read(&stored, ".", &err));
	assert_int_equal(stored.defaults.env.count, 1);
}

static void assert_merges(const struct spec_field *field, const char *own, const char *then,
			  const char *now, const char *expected)
{
	struct sandbox_spec specs[3] = { 0 };
	const char *const texts[] = { own, then, now };

	for (size_t i = 0; i < 3; i++) {
		AUTO(cJSON_Delete) cJSON *value = parse(texts[i]);

		assert_true(spec_set(&specs[i], field, value, &(struct err){ 0 }));
	}
	spec_merge_field(&specs[0], field, &specs[1], &specs[2]);
	assert_json(spec_get(&specs[0], field), expected);
	for (size_t i = 0; i < 3; i++)
		spec_release(&specs[i]);
}

TEST(a_change_applies_only_where_it_differs)
{
	assert_merges(SPEC_FIELD(grants.allow), "['a,mine']", "['a,b']", "['b','c']",
		      "['mine','c']");
	assert_merges(SPEC_FIELD(grants.hide), "['a']", "['a']", "['b']", "['a','b']");
	assert_merges(SPEC_FIELD(defaults.env), "['A=1','AB']", "[]", "['A']", "['AB','A']");
}

static void write_policy(struct sandbox_spec *spec, const char *rules)
{
	AUTO(free) char *text = xasprintf("{'allow':[%s]}", rules);
	AUTO(cJSON_Delete) cJSON *document = parse(text);
	struct err err;

	free(spec->grants.policy_file);
	spec->grants.policy_file = path_absolute("policy.json", &err);
	assert_true(json_write_file("policy.json", document, &err) &&
		    policy_edits_heed_file(spec, &(bool){ false }, &err));
}

static cJSON *policy_of(const struct sandbox_spec *spec)
{
	const struct network_options options = spec_network_options(spec);

	return network_policy(&options, &(struct err){ 0 });
}

static void assert_allows(const struct sandbox_spec *spec, const char *expected)
{
	AUTO(cJSON_Delete) cJSON *policy = policy_of(spec);
	AUTO(buf_release) struct buf names = { 0 };
	const cJSON *rule;

	cJSON_ArrayForEach(rule, json_get(policy, "allow")) {
		AUTO(free) char *name = rule_name(rule);

		buf_printf(&names, "%s%s", names.len ? " " : "", name);
	}
	assert_string_equal(buf_str(&names), expected);
}

static enum err_kind deny(struct sandbox_spec *spec, const char *words)
{
	AUTO(cJSON_Delete) cJSON *before = policy_of(spec);
	AUTO(cJSON_Delete) cJSON *after = policy_of(spec);
	struct err err;

	if (!allow_remove(after, words, true, &err))
		return err.kind;
	policy_edits_add(spec, before, after);
	return ERR_NONE;
}

TEST(a_denial_takes_a_hosts_every_rule_and_no_other)
{
	AUTO(spec_release) struct sandbox_spec spec =
		spec_of("{'grants':{'allow':['a.test,http://a.test,tcp://a.test:22,http://"
			"[::1],https://[::1],*.b.test,x.b.test,pypi']}}");

	assert_int_equal(deny(&spec, "typo.test"), ERR_NOT_FOUND);
	assert_int_equal(deny(&spec, "x.b.test"), ERR_CONFLICT);
	assert_int_equal(deny(&spec, "a.test,http://[::1],*.b.test,pypi"), ERR_NONE);
	assert_allows(&spec, "https://[::1]");
}

#define WIDE "{'origin':'https://w.test','subdomains':true"
#define STRICT "{'origin':'https://api.w.test','methods':['GET']}"

TEST(a_policy_file_returns_only_where_it_has_changed)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };

	write_policy(&spec, "{'origin':'https://a.test'},{'origin':'https://b.test'}");
	assert_int_equal(deny(&spec, "a.test,b.test"), ERR_NONE);
	write_policy(
		&spec,
		"{'origin':'https://a.test'},{'origin':'https://b.test','methods':['GET']}," WIDE
		"}," STRICT);
	assert_allows(&spec, "https://b.test https://w.test https://api.w.test");

	/* The wide rule must not come back without the strict one below it. */
	assert_int_equal(deny(&spec, "*.w.test"), ERR_NONE);
	write_policy(&spec, "{'origin':'https://a.test'}," WIDE ",'websocket':true}," STRICT);
	assert_allows(&spec, "https://w.test https://api.w.test");
}

TEST(a_rule_that_leaves_the_file_uncovers_no_other)
{
	AUTO(spec_release) struct sandbox_spec spec =
		spec_of("{'grants':{'allow':['a.test,api.w.test'],'rules':[" STRICT "]}}");

	write_policy(&spec, "{'origin':'https://a.test'},{'origin':'https://api.w.test'}");
	assert_int_equal(deny(&spec, "a.test"), ERR_NONE);
	write_policy(&spec, "");
	assert_allows(&spec, "");
}

TEST(an_origin_that_is_allowed_again_gets_just_what_is_asked)
{
	AUTO(spec_release) struct sandbox_spec spec = spec_of(
		"{'grants':{'allow':['*.b.test','c.test'],'deny':['c.test'],'rules':[" STRICT
		"]}}");
	AUTO(spec_release) struct sandbox_spec more =
		spec_of("{'grants':{'allow':['b.test,c.test,api.w.test']}}");
	const struct sandbox_spec none = { 0 };

	assert_int_equal(deny(&spec, "*.b.test"), ERR_NONE);
	spec_merge_field(&spec, SPEC_FIELD(grants.allow), &none, &more);
	assert_allows(&spec, "https://api.w.test https://b.test https://c.test");

	AUTO(cJSON_Delete) cJSON *policy = policy_of(&spec);
	const cJSON *rule;

	cJSON_ArrayForEach(rule, json_get(policy, "allow"))
		assert_false(cJSON_IsTrue(json_get(rule, "subdomains")) ||
			     json_get(rule, "methods"));
	spec_merge_field(&spec, SPEC_FIELD(grants.allow), &more, &none);
	assert_allows(&spec, "https://api.w.test");
}

TEST(a_lent_key_is_not_stored)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	AUTO(cJSON_Delete) cJSON *lent =
		parse("{'allow':[{'origin':'https://a.test','credential':{'secretEnv':'" LENT_PREFIX
		      "KEY'}}]}");

	policy_edits_add(&spec, NULL, lent);
	assert_json(spec_get(&spec, SPEC_FIELD(grants.rules)), "[{'origin':'https://a.test'}]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(json_comes_back_as_it_went_in),
		cmocka_unit_test(a_fault_names_its_key),
		cmocka_unit_test(whatever_is_read_can_be_written_and_read_again),
		cmocka_unit_test(version_1_is_read_whole_though_its_folders_are_away),
		cmocka_unit_test(labels_have_exact_limits),
		test_in_temp_dir(no_spec_is_written_that_cannot_be_read),
		cmocka_unit_test(a_change_applies_only_where_it_differs),
		cmocka_unit_test(a_denial_takes_a_hosts_every_rule_and_no_other),
		test_in_temp_dir(a_policy_file_returns_only_where_it_has_changed),
		test_in_temp_dir(a_rule_that_leaves_the_file_uncovers_no_other),
		cmocka_unit_test(an_origin_that_is_allowed_again_gets_just_what_is_asked),
		cmocka_unit_test(a_lent_key_is_not_stored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
