/* The server's parsers: request heads, commands, addresses and path maps. */
#include "tests/unit/unit.h"

#include "sandbox/loopback.h"
#include "serve/api/exec_request.h"
#include "serve/api/process_wire.h"
#include "serve/client/path_map.h"
#include "serve/http/access.h"
#include "util/text.h"

#define ROUNDS 3000

static cJSON *parse(const char *text)
{
	cJSON *value = json_parse(text, strlen(text), &(struct err){ 0 });

	assert_non_null(value);
	return value;
}

static char *mutated(const char *text)
{
	struct buf copy = { 0 };

	buf_add_str(&copy, text);
	random_mutate(&copy);
	return buf_detach(&copy);
}

static bool admits(const struct headers *headers, enum access_rule rule,
		   const struct access_tokens *tokens)
{
	return access_check(headers, rule, tokens, false, &(struct err){ 0 });
}

TEST(a_browser_passes_only_with_its_own_origin_and_the_whole_token)
{
	struct access_tokens tokens;

	access_tokens_init(&tokens);

	AUTO(free) char *offer = xasprintf("sandbox-token.%s,sandbox-terminal", tokens.terminal);
	const struct headers good = { {
					      { "Host", "localhost:8688" },
					      { "Origin", "http://localhost:8688" },
					      { "Sec-Fetch-Site", "same-origin" },
					      { "Sec-WebSocket-Protocol", offer },
					      { "X-Proxy-Token", tokens.proxy },
				      },
				      5 };

	assert_true(admits(&good, ACCESS_TERMINAL, &tokens));
	assert_true(admits(&good, ACCESS_PROXY_TOKEN, &tokens));
	assert_false(admits(&good, ACCESS_PROGRAMS, &tokens));
	for (int round = 0; round < ROUNDS; round++) {
		struct headers headers = good;
		size_t which = (size_t)round % good.count;
		AUTO(free) char *value = mutated(good.items[which].value);

		headers.items[which].value = value;
		if (!streq(value, good.items[which].value) && !strpbrk(value, " \t"))
			assert_false(admits(&headers,
					    which == 4 ? ACCESS_PROXY_TOKEN : ACCESS_TERMINAL,
					    &tokens));
	}
}

TEST(a_head_that_passes_has_one_body_length_and_no_line_break)
{
	static const struct header pool[] = {
		{ "Content-Length", "12" },
		{ "content-length", "1 2" },
		{ "Content-Length", "" },
		{ "Transfer-Encoding", "Chunked" },
		{ "transfer-encoding", "gzip" },
		{ "Accept", "a\tb" },
		{ "Accept", "a\rb" },
		{ "Accept ", "a" },
	};
	static const bool sound[] = { true, false, false, true, false, true, false, false };

	for (int round = 0; round < ROUNDS; round++) {
		struct headers headers = { .count = random_below(4) };
		size_t lengths = 0;
		bool expected = true;

		for (size_t i = 0; i < headers.count; i++) {
			size_t pick = random_below(ARRAY_SIZE(pool));

			headers.items[i] = pool[pick];
			expected &= sound[pick];
			lengths += pick < 5;
		}
		assert_int_equal(headers_check_syntax(&headers, &(struct err){ 0 }),
				 expected && lengths <= 1);
	}
}

TEST(a_command_that_parses_is_within_every_limit)
{
	const char *seed =
		"{\"command\":\"ls\",\"cwd\":\"/a\",\"env\":{\"A\":\"b\"},"
		"\"stdin\":\"\\u0000\",\"timeoutMs\":299999,\"maxOutputBytes\":16777216}";
	int accepted = 0, refused = 0;

	for (int round = 0; round < 10 * ROUNDS; round++) {
		AUTO(free) char *text = mutated(seed);
		struct err err = { 0 };
		AUTO(cJSON_Delete) cJSON *object = json_parse(text, strlen(text), &err);
		AUTO(exec_request_release) struct exec_request exec = { 0 };

		if (!object || !exec_request_parse(&exec, object, EXEC_BUFFERED, &err)) {
			assert_int_equal(err.kind, ERR_INVALID);
			refused += object != NULL;
			continue;
		}
		accepted++;
		assert_true(exec.command[0] && (!exec.cwd || exec.cwd[0] == '/'));
		assert_in_range(exec.timeout_ms, 1, EXEC_MAX_TIMEOUT_MS);
		assert_in_range(exec.max_output, 1, EXEC_MAX_OUTPUT);
		for (size_t i = 0; i < exec.env.count; i++)
			assert_true(is_variable_name(exec.env.items[i],
						     strcspn(exec.env.items[i], "=")));
	}
	assert_true(accepted > 100 && refused > 100);
}

TEST(a_spec_of_any_bytes_survives_the_wire)
{
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(free) char *word = mutated("caf\xc3\xa9 \"x\"\n");
		AUTO(free) char *variable = xasprintf("A=%s", word);
		const struct process_spec spec = {
			.argv = STRINGS(word, ""),
			.env = STRINGS(variable),
			.cwd = word,
			.tty = random_below(2),
			.merge_stderr = random_below(2),
			.rows = (unsigned)random_below(UINT16_MAX),
			.timeout_ms = (int64_t)random_below(JSON_MAX_INT),
		};
		AUTO(cJSON_Delete) cJSON *sent = cJSON_CreateObject();
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(wire_spec_release) struct wire_spec wire = { 0 };

		wire_spec_to_json(sent, &spec);
		json_print(&text, sent);

		AUTO(cJSON_Delete) cJSON *received = parse(text.data);

		assert_true(wire_spec_parse(&wire, received, &(struct err){ 0 }));
		assert_string_equal(wire.spec.argv[0], word);
		assert_string_equal(wire.spec.argv[1], "");
		assert_string_equal(wire.spec.env[0], variable);
		assert_string_equal(wire.spec.cwd, word);
		assert_true(wire.spec.tty == spec.tty &&
			    wire.spec.merge_stderr == spec.merge_stderr);
		assert_true(wire.spec.rows == spec.rows && wire.spec.timeout_ms == spec.timeout_ms);
	}
}

TEST(an_address_is_loopback_and_nothing_more)
{
	static const char *const good[] = { "http://127.0.0.1:8688", "WS://LocalHost:8688/",
					    "http://[::1]:8688" };
	struct loopback address;
	struct err err;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_true(loopback_parse(&address, good[i], &err));
		assert_true(address.port == 8688 && address.ipv4 == (i < 2) &&
			    address.ipv6 == (i > 0));
	}
	for (const char *const *url = STRINGS("", "/", "http://", "http://:1", "https://localhost",
					      "http://localhost:0", "http://localhost127.0.0.1",
					      "http://localhost.example.test", "http://a@localhost",
					      "http://localhost/exec", "http://localhost?a");
	     *url; url++)
		assert_false(loopback_parse(&address, *url, &err));
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(free) char *url = mutated(good[0]);

		if (loopback_parse(&address, url, &err)) {
			assert_contains(url, "://127.0.0.1");
			assert_null(strpbrk(url, "@?# "));
		}
	}
}

TEST(a_path_is_preserved_or_mapped_by_its_deepest_mount)
{
	AUTO(cJSON_Delete) cJSON *mounts =
		parse("[{\"hostPath\":\"/a\",\"guestPath\":\"/mnt/a\"},"
		      "{\"hostPath\":\"/a/b\",\"guestPath\":\"/mnt/b\"}, 7, {\"hostPath\":\"\"},"
		      "{\"hostPath\":\"/p\",\"guestPath\":\"/mnt/p\",\"preservedPaths\":[\"/p\",\"/"
		      "l\"]}]");
	static const char *const cases[][2] = {
		{ "/a", "/mnt/a" }, { "/a/bc", "/mnt/a/bc" }, { "/a/b/c", "/mnt/b/c" },
		{ "/p/x", "/p/x" }, { "/l", "/l" },           { "/ab", "none" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *mapped = guest_path_for(mounts, cases[i][0]);

		assert_string_equal(mapped ? mapped : "none", cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_browser_passes_only_with_its_own_origin_and_the_whole_token),
		cmocka_unit_test(a_head_that_passes_has_one_body_length_and_no_line_break),
		cmocka_unit_test(a_command_that_parses_is_within_every_limit),
		cmocka_unit_test(a_spec_of_any_bytes_survives_the_wire),
		cmocka_unit_test(an_address_is_loopback_and_nothing_more),
		cmocka_unit_test(a_path_is_preserved_or_mapped_by_its_deepest_mount),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
