#include "tests/unit/unit.h"

#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/company.h"
#include "vm/net/proxy/secrets.h"

#define ORIGIN "'origin':'https://a.test'"
#define RULE(keys) "{'allow':[{" keys "}]}"
#define CREDENTIAL(keys) RULE(ORIGIN ",'credential':{" keys "}")
#define SOURCE "'placeholder':'fake','secretEnv':'ESQ_TEST_KEY'"

static const char full_policy[] =
	"{'allow':[{" ORIGIN ",'methods':['POST'],'paths':['/a'],'pathPrefixes':['/b'],"
	"'credential':{'header':'X-Key'," SOURCE "}},{'tunnel':'b.test:22','allowPrivate':true},"
	"{'origin':'http://[::1]:81','allowCidrs':['::1/128'],'websocket':true}],"
	"'guestEnv':{'A':''}}";

/* Single quotes stand for double ones. */
static cJSON *document_of(const char *text, struct err *err)
{
	AUTO(free) char *json = xstrdup(text);

	for (char *quote = json; (quote = strchr(quote, '\''));)
		*quote = '"';
	return json_parse(json, strlen(json), err);
}

static struct policy *parse(const char *text, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *document = document_of(text, err);
	AUTO(policy_release) struct policy *policy =
		document ? policy_parse(document, NULL, err) : NULL;

	return policy && secrets_check(policy, err) ? take_ptr(&policy) : NULL;
}

static void assert_refused(const char *text, const char *cause)
{
	struct err err = { 0 };

	if (parse(text, &err))
		fail_msg("accepted %.200s", text);
	assert_int_equal(err.kind, ERR_INVALID);
	assert_contains(err.message, cause);
}

static void assert_accepted(const char *text)
{
	struct err err = { 0 };
	AUTO(policy_release) struct policy *policy = parse(text, &err);

	if (!policy)
		fail_msg("refused %.200s: %s", text, err.message);
}

/* Puts each value in the place of the template's @. A NULL cause means that all are accepted. */
static void try_each(const char *template, const char *cause, const char *const *values)
{
	int at = (int)strcspn(template, "@");

	for (; *values; values++) {
		AUTO(free) char *text =
			xasprintf("%.*s%s%s", at, template, *values, template + at + 1);

		if (cause)
			assert_refused(text, cause);
		else
			assert_accepted(text);
	}
}

TEST(shape)
{
	assert_accepted(full_policy);
	assert_accepted("{'allow':[]}");
	assert_refused("[]", "must be an object");
	try_each("{@}", "allow must be a list", STRINGS("", "'allow':null", "'allow':{}"));
	try_each("@", "unknown key",
		 STRINGS("{'allow':[],'x':1}", RULE(ORIGIN ",'x':1"), CREDENTIAL("'x':1")));
	try_each(RULE(ORIGIN ",'@':null"), "allow[0]",
		 STRINGS("methods", "paths", "pathPrefixes", "allowCidrs", "credential",
			 "websocket", "subdomains", "allowPrivate", "tunnel"));
	try_each(RULE(ORIGIN ",'methods':@"), "methods",
		 STRINGS("[]", "['get']", "['']", "['GET','GET']", "'GET'", "[1]", "['M-SEARCH']"));
	try_each("{'allow':[],'guestEnv':@}", "guestEnv",
		 STRINGS("null", "[]", "{'1A':''}", "{'A':1}", "{'A':'\\n'}", "{'A':'\\u0000'}"));
}

TEST(origins)
{
	try_each(RULE("'origin':'@'"), NULL,
		 STRINGS("http://a", "https://a-b.test:80", "http://10.0.0.1:443", "http://1.a",
			 "https://[2001:db8::1]:8443", "http://[::ffff:102:304]"));
	try_each(RULE("'origin':'@'"), "origin",
		 STRINGS("", "a.test", "ftp://a", "HTTP://a", "http://A", "http://a:80",
			 "https://a:443", "http://a/", "http://u@a", "http://a?q", "http://*.a",
			 "http://a.", "http://-a", "http://a-", "http://a..b", "http://a_b",
			 "http://a:", "http://a:0", "http://a:081", "http://a:65536",
			 "http://1.2.3", "http://123", "http://0x7f.1", "http://01.2.3.4",
			 "http://[0:0:0:0:0:0:0:1]", "http://[fe80::1%25a]", "http://[1.2.3.4]",
			 "http://::1", "http://é.test"));
	try_each("{'allow':[{" ORIGIN "},{@}]}", "repeats",
		 STRINGS(ORIGIN, "'tunnel':'a.test:443'"));
	try_each(RULE("'tunnel':@"), "tunnel",
		 STRINGS("'a.test'", "'a:1','origin':'http://a'", "'a:1','credential':{}",
			 "'a:1','paths':['/']"));
	assert_refused(RULE("'origin':'http://1.2.3.4','subdomains':true"), "needs a name");
}

TEST(paths_and_ranges)
{
	try_each(RULE(ORIGIN ",'paths':['@']"), NULL, STRINGS("/", "/a//b", "/...", "/.a", "/%2f"));
	try_each(RULE(ORIGIN ",'paths':['@']"), "paths[0]",
		 STRINGS("", "a", "//a", "/a?", "/a#", "/.", "/a/../b", "/%2E%2e", "/a b",
			 "/a\\\\b", "/é"));
	try_each(RULE(ORIGIN ",'allowCidrs':['@']"), NULL,
		 STRINGS("10.1.2.3/8", "0.0.0.0/0", "::/0", "::ffff:1.2.3.4/96"));
	try_each(RULE(ORIGIN ",'allowCidrs':['@']"), "allowCidrs[0]",
		 STRINGS("10.0.0.1", "10.0.0.0/33", "::/129", "fe80::1%a/64", "::ffff:1.2.3.4/95",
			 "a/8", "1.2.3.4/"));
}

TEST(credentials)
{
	try_each(CREDENTIAL("'header':'@'," SOURCE), "header",
		 STRINGS("", "a b", "Host", "connection", "content-length", "transfer-encoding",
			 "upgrade", "trailer", "te", "proxy-connection", "proxy-authorization",
			 "proxy-authenticate", "expect", "accept-encoding", "content-encoding"));
	try_each(CREDENTIAL("'header':'a',@"), "credential",
		 STRINGS("'placeholder':'a'", "'secretEnv':'ESQ_TEST_KEY'",
			 (SOURCE ",'prefix':'é'"), (SOURCE ",'secretFile':'/a'"),
			 "'placeholder':'a','secretFile':'relative'",
			 "'placeholder':'a','secretFile':'/dev/null'",
			 "'placeholder':'a','secretEnv':'sk-1'",
			 "'placeholder':'a','secretEnv':'ESQ_TEST_UNSET'",
			 "'placeholder':'a','secretEnv':'ESQ_TEST_ACCENTED'",
			 "'placeholder':'a real-secret','secretEnv':'ESQ_TEST_KEY'"));
	assert_refused(RULE("'origin':'http://a','credential':{'header':'a'," SOURCE "}"), "https");
}

/* The template takes exactly limit items, each of which holds its own number. */
static void assert_limit(const char *template, const char *before, const char *after, int limit,
			 const char *cause)
{
	AUTO(buf_release) struct buf items = { 0 };

	for (int i = 0; i <= limit; i++) {
		buf_printf(&items, "%s%s%d%s", i ? "," : "", before, i, after);
		if (i >= limit - 1)
			try_each(template, i == limit ? cause : NULL, STRINGS(items.data));
	}
}

TEST(limits)
{
	AUTO(free) char *zeros = xasprintf("%0*d", 16 * 1024 + 1, 0);
	const char *label = zeros + strlen(zeros) - 63;

	assert_limit("{'allow':[@]}", "{'origin':'http://a", "'}", 64, "limit is 64");
	assert_limit(RULE(ORIGIN ",'paths':[@]"), "'/", "'", 1024, "1024");
	assert_limit("{'allow':[],'guestEnv':{@}}", "'A", "':''", 128, "128");
	try_each("{'allow':[],'guestEnv':{'A':'@'}}", NULL, STRINGS(zeros + 1));
	try_each("{'allow':[],'guestEnv':{'A':'@'}}", "16 KiB", STRINGS(zeros));
	try_each(RULE("'origin':'http://@.a'"), NULL, STRINGS(label));
	try_each(RULE("'origin':'http://@.a'"), "origin", STRINGS(label - 1));
}

TEST(whatever_is_accepted_reads_back_the_same)
{
	size_t accepted = 0;

	for (int round = 0; round < 20000; round++) {
		AUTO(buf_release) struct buf text = { 0 };
		struct err err;

		buf_add_str(&text, full_policy);
		random_mutate(&text);

		AUTO(policy_release) struct policy *first = parse(buf_str(&text), &err);
		AUTO(policy_release) struct policy *again =
			first ? policy_parse(first->document, NULL, &err) : NULL;

		assert_true(!first ||
			    (again && cJSON_Compare(first->document, again->document, true)));
		accepted += first != NULL;
	}
	assert_true(accepted > 20);
}

static void assert_permits(const struct address_rule *rule, bool expected, const char *addresses)
{
	AUTO(free) char *copy = xstrdup(addresses);
	struct address address;

	for (char *rest = copy, *text; (text = strsep(&rest, " "));) {
		assert_true(address_parse(text, &address));
		if (address_permitted(rule, &address) != expected)
			fail_msg("%s is misjudged", text);
	}
}

#define PUBLIC \
	"1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 " \
	"169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.0.3.0 192.88.100.0 " \
	"192.169.0.0 198.17.255.255 198.20.0.0 198.51.101.0 203.0.114.0 223.255.255.255 " \
	"::ffff:1.0.0.0 2000:: 2001:200:: 2001:db9:: 2003:: 3fff:1000::"
#define PRIVATE \
	"10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 172.16.0.0 172.31.255.255 192.0.0.9 " \
	"192.0.2.1 192.88.99.1 192.168.255.255 198.18.0.0 198.19.255.255 198.51.100.1 " \
	"203.0.113.1 240.0.0.0 ::ffff:10.0.0.1 2001:: 2001:1ff:: 2001:db8::1 2002::1 3fff:fff:: " \
	"4000:: fd00::1"
#define LOCAL \
	"0.0.0.0 0.255.255.255 127.0.0.1 127.255.255.255 169.254.0.0 169.254.255.255 224.0.0.1 " \
	"239.255.255.255 255.255.255.255 ::ffff:127.0.0.1 :: ::1 fe80::1 ff02::1 64:ff9b::7f00:1"

TEST(addresses)
{
	struct cidr listed[2];

	assert_permits(&(struct address_rule){ 0 }, true, PUBLIC);
	assert_permits(&(struct address_rule){ 0 }, false, PRIVATE " " LOCAL);
	assert_permits(&(struct address_rule){ .allow_private = true }, true, PUBLIC " " PRIVATE);
	assert_permits(&(struct address_rule){ .allow_private = true }, false, LOCAL);
	assert_true(cidr_parse("10.1.2.3/9", &listed[0]) && cidr_parse("::/0", &listed[1]));

	const struct address_rule rule = { .cidrs = listed, .cidr_count = 2 };

	assert_permits(&rule, true, "10.0.0.0 10.127.255.255 ::ffff:10.0.0.1 ::1");
	assert_permits(&rule, false, "10.128.0.0 1.0.0.0 ::ffff:1.0.0.0");
}

static void assert_allow_gives(const char *before, const char *words, const char *after)
{
	struct err err;
	AUTO(cJSON_Delete) cJSON *document = document_of(before, &err);
	AUTO(cJSON_Delete) cJSON *expected = document_of(after, &err);

	assert_true(allow_add(document, words, &err));
	if (!cJSON_Compare(document, expected, true))
		fail_msg("%s gave %s", words, cJSON_PrintUnformatted(document));
}

TEST(only_an_exact_https_name_may_be_private)
{
	const char *none = "{'allow':[]}";

	assert_allow_gives(none, "A.test, https://a.test:443/",
			   RULE(ORIGIN ",'allowPrivate':true"));
	assert_allow_gives(none, "http://a.test", RULE("'origin':'http://a.test'"));
	assert_allow_gives(none, "a.test,*.a.test", RULE(ORIGIN ",'subdomains':true"));
	assert_allow_gives(none, "tcp://a.test:22", RULE("'tunnel':'a.test:22'"));
	assert_allow_gives(none, "ws://10.0.0.1:81",
			   RULE("'origin':'http://10.0.0.1:81','websocket':true,"
				"'allowCidrs':['10.0.0.1/32']"));
	assert_allow_gives(
		none, "localhost",
		RULE("'origin':'https://localhost','allowCidrs':['127.0.0.0/8','::1/128']"));
	assert_allow_gives(RULE(ORIGIN ",'methods':['GET'],'allowCidrs':['10.0.0.0/8']"), "a.test",
			   RULE(ORIGIN ",'allowCidrs':['10.0.0.0/8']"));
}

TEST(every_preset_and_a_mirror_make_one_valid_policy)
{
	struct err err;
	AUTO(cJSON_Delete) cJSON *document = document_of("{'allow':[]}", &err);
	struct origin mirror;

	assert_true(allow_add(document, PRESET_NAMES, &err));
	assert_true(allow_add_mirror(document, "http://mirror.test/debian", &err));

	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, &err);

	assert_non_null(policy);
	for (const char *const *url = STRINGS("http://mirror.test", "https://pypi.org"); *url;
	     url++) {
		assert_non_null(origin_from_url(*url, &mirror));

		const struct rule *rule = policy_find(policy, &mirror);

		assert_true(rule && rule->addresses.allow_private);
		assert_true(rule_allows_method(rule, "HEAD") && !rule_allows_method(rule, "PUT"));
	}
}

/* Each host is one that the tool's source or its makers' list for firewalls names. */
TEST(a_preset_has_the_hosts_that_its_tools_download_from)
{
	static const char *const needs[][2] = {
		{ "npm", "https://nodejs.org" },
		{ "npm", "https://unofficial-builds.nodejs.org" },
		{ "npm", "https://repo.yarnpkg.com" },
		{ "pypi", "https://releases.astral.sh" },
		{ "cargo", "https://static.rust-lang.org" },
		{ "github", "https://github-cloud.githubusercontent.com" },
		{ "maven", "https://repo.maven.apache.org" },
		{ "maven", "https://plugins-artifacts.gradle.org" },
		{ "rubygems", "https://index.rubygems.org" },
		{ "huggingface", "https://huggingface.co" },
		{ "huggingface", "https://cas-server.xethub.hf.co" },
		{ "huggingface", "https://us-east-1.aws.cdn.hf.co" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		struct err err;
		AUTO(cJSON_Delete) cJSON *document = document_of("{'allow':[]}", &err);
		struct origin origin;

		assert_true(allow_add(document, needs[i][0], &err));
		assert_non_null(origin_from_url(needs[i][1], &origin));

		AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, &err);
		const struct rule *rule = policy_find(policy, &origin);

		assert_non_null(rule);
		assert_true(rule_allows_method(rule, "GET") && !rule_allows_method(rule, "POST"));
		assert_true(rule->addresses.allow_private == !strstr(origin.host, ".hf.co"));
		assert_true(allow_remove(document, needs[i][0], true, &err));
		assert_null(json_get(document, "allow")->child);
	}
}

static bool goes_by_company(const char *url, size_t cidr_count)
{
	const struct company_proxy company = { "http://p", "http://p", "B.test, .c.test" };
	struct origin origin;

	assert_non_null(origin_from_url(url, &origin));
	return company_proxy_for(&company, &(struct rule){ .addresses.cidr_count = cidr_count },
				 &origin);
}

TEST(what_bypasses_a_company_proxy)
{
	assert_true(goes_by_company("https://ab.test", 0));
	assert_false(goes_by_company("https://ab.test", 1));
	assert_false(goes_by_company("https://b.test", 0));
	assert_false(goes_by_company("https://a.c.test", 0));
	assert_false(goes_by_company("http://localhost", 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(shape),
		cmocka_unit_test(origins),
		cmocka_unit_test(paths_and_ranges),
		cmocka_unit_test(credentials),
		cmocka_unit_test(limits),
		cmocka_unit_test(whatever_is_accepted_reads_back_the_same),
		cmocka_unit_test(addresses),
		cmocka_unit_test(only_an_exact_https_name_may_be_private),
		cmocka_unit_test(every_preset_and_a_mirror_make_one_valid_policy),
		cmocka_unit_test(a_preset_has_the_hosts_that_its_tools_download_from),
		cmocka_unit_test(what_bypasses_a_company_proxy),
	};

	setenv("ESQ_TEST_KEY", "real-secret", 1);
	setenv("ESQ_TEST_ACCENTED", "é", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
