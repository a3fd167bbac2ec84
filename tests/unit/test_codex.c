/* The parsers behind /codex, and the output that it retains. */
#include "tests/unit/unit.h"

#include "serve/api/file_methods.h"
#include "serve/api/file_uri.h"
#include "serve/codex/history.h"
#include "serve/codex/rpc.h"
#include "serve/codex/start.h"
#include "util/files.h"
#include "util/text.h"

#define ROUNDS 5000

static void assert_tidy(const char *path)
{
	AUTO(free) char *closed = xasprintf("%s/", streq(path, "/") ? "" : path);

	assert_int_equal(path[0], '/');
	assert_false(strstr(closed, "//") || strstr(closed, "/./") || strstr(closed, "/../"));
}

TEST(any_printable_path_survives_as_a_uri)
{
	for (int round = 0; round < ROUNDS; round++) {
		char path[16] = "/";

		for (size_t i = 1; i < sizeof(path) - 1; i++) {
			unsigned char byte = (unsigned char)(' ' + random_below(224));

			path[i] = (char)(random_below(2) || byte == 0x7f ? "/..%"[random_below(4)]
									 : byte);
		}

		AUTO(free) char *tidy = path_collapse(path);
		AUTO(free) char *uri = file_uri_encode(path);
		AUTO(free) char *decoded = file_uri_decode(uri, &(struct err){ 0 });

		assert_string_equal(decoded, tidy);
		assert_tidy(tidy);
	}
}

static cJSON *mutated_json(const char *seed)
{
	AUTO(buf_release) struct buf text = { 0 };

	buf_add_str(&text, seed);
	random_mutate(&text);
	return json_parse(buf_str(&text), text.len, &(struct err){ 0 });
}

TEST(a_request_that_parses_has_tidy_paths)
{
	int accepted = 0;

	for (int round = 0; round < 4 * ROUNDS; round++) {
		AUTO(cJSON_Delete) cJSON *message = mutated_json(
			"{\"id\":1,\"method\":\"copy\",\"params\":{\"sourcePath\":\"file:///a/../"
			"%2e/b\","
			"\"destinationPath\":\"file://localhost//c%20\",\"recursive\":true}}");
		AUTO(file_request_release) struct file_request file = { 0 };
		struct rpc_request request;
		struct err err = { 0 };

		if (!rpc_request_parse(&request, message, &err) ||
		    !file_request_parse(&file, FILE_COPY, &(struct params){ request.params, &err },
					PATHS_AS_URIS)) {
			assert_int_equal(err.kind, ERR_INVALID);
			continue;
		}
		accepted++;
		assert_tidy(file.call.path);
		assert_tidy(file.call.destination);
	}
	assert_true(accepted > 100);
}

TEST(no_start_lets_codexs_own_credentials_through)
{
	AUTO(strlist_release) struct strlist guest = { 0 };
	int accepted = 0;

	strlist_add_all(&guest, STRINGS("PATH=/bin", "NODE_REPL_AUTH_TOKEN=1"));
	for (int round = 0; round < 4 * ROUNDS; round++) {
		AUTO(cJSON_Delete) cJSON *object = mutated_json(
			"{\"processId\":\"p\",\"argv\":[\"a\"],\"cwd\":\"file:///\",\"tty\":false,"
			"\"env\":{\"openai_federation_rule_id\":\"\"},\"envPolicy\":{\"inherit\":"
			"\"all\","
			"\"exclude\":[\"[P]*\"],\"includeOnly\":[],\"ignoreDefaultExcludes\":true}"
			"}");
		AUTO(codex_start_release) struct codex_start start = { 0 };

		if (!codex_start_parse(&start, &(struct params){ object, &(struct err){ 0 } },
				       &guest))
			continue;
		accepted++;
		assert_true(start.spec.argv[0][0] && start.process_id[0]);
		assert_null(strlist_get_env(&start.env, "NODE_REPL_AUTH_TOKEN"));
		assert_null(strlist_get_env(&start.env, "openai_federation_rule_id"));
	}
	assert_true(accepted > 100);
}

TEST(whatever_a_guest_replies_becomes_valid_json_or_an_error)
{
	int accepted = 0;

	for (int round = 0; round < ROUNDS; round++) {
		AUTO(buf_release) struct buf bytes = { 0 };
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(file_reply_release) struct file_reply reply = { 0 };
		size_t start = record_begin(&bytes, FILE_REPLY);
		struct record record;
		struct err err;

		for (size_t fields = random_below(4); fields; fields--) {
			char data[10];

			random_fill(data, sizeof(data));
			data[random_below(sizeof(data))] = '\0';
			record_add(&bytes, (uint8_t)random_below(17), data,
				   random_below(sizeof(data)));
		}
		record_end(&bytes, start);
		assert_int_equal(record_parse(bytes.data, bytes.len, MIB, &record), PARSE_OK);
		if (!file_reply_decode(&reply, &record, &err))
			continue;
		accepted++;

		AUTO(cJSON_Delete) cJSON *result = file_reply_to_json(
			(enum file_op)(1 + random_below(FILE_WALK)), &reply, random_below(2));

		json_print(&text, result);

		AUTO(cJSON_Delete) cJSON *again = json_parse(text.data, text.len, &err);

		assert_non_null(again);
	}
	assert_in_range(accepted, 100, ROUNDS - 100);
}

TEST(a_history_keeps_the_newest_chunks_that_fit)
{
	static const char data[4 * KIB];

	for (size_t most = 1; most <= sizeof(data); most *= 64) {
		struct history history = { 0 };

		for (int64_t seq = 1; seq <= 10000; seq++) {
			history_add(&history,
				    &(struct chunk){ .seq = seq, .len = 1 + random_below(most) },
				    data);
			assert_true(history.bytes <= MIB && history.count <= 8192);
			assert_int_equal(history.dropped_seq, seq - (int64_t)history.count);
			assert_int_equal(history.oldest->seq, history.dropped_seq + 1);
		}
		assert_true(history.count == 8192 || history.bytes > MIB - most);
		history_release(&history);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_printable_path_survives_as_a_uri),
		cmocka_unit_test(a_request_that_parses_has_tidy_paths),
		cmocka_unit_test(no_start_lets_codexs_own_credentials_through),
		cmocka_unit_test(whatever_a_guest_replies_becomes_valid_json_or_an_error),
		cmocka_unit_test(a_history_keeps_the_newest_chunks_that_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
