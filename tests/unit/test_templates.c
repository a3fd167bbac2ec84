#include <fcntl.h>

#include "serve/gateway/gateway.h"
#include "serve/gateway/templates/stored.h"
#include "serve/gateway/templates/uploads.h"
#include "tests/unit/template_rules.h"
#include "tests/unit/unit.h"
#include "util/files.h"

#define HASH "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

TEST(names_of_templates)
{
	char longest[TEMPLATE_NAME_MAX + 2] = "";

	assert_true(check_template_name("Team/a.b_c-d:V1.2"));
	for (const char *const *bad = STRINGS("", ":a", "a:", "a/", "/a", "a/b/c", "..", "a b",
					      "a:b:c", "a:b/c", "\xc3\xa9");
	     *bad; bad++)
		assert_false(check_template_name(*bad));
	memset(longest, 'a', TEMPLATE_NAME_MAX);
	assert_true(check_template_name(longest));
	longest[TEMPLATE_NAME_MAX] = 'a';
	assert_false(check_template_name(longest));
	for (int i = 0; i < 5000; i++) {
		AUTO(buf_release) struct buf text = { 0 };

		buf_add_str(&text, "team/name:tag");
		random_mutate(&text);
		check_template_name(buf_str(&text));
	}
}

static char *random_text(bool with_dollars)
{
	static const char *const parts[] = { "a", " ",        "\t", "\r",    "\n",    "\\", "\"",
					     "'", "#",        "--", "<<EOF", "=",     "`",  "FROM",
					     "}", "\xc3\xa9", "$",  "$A",    "${A:-b" };
	struct buf text = { 0 };

	for (size_t count = 1 + random_below(6); count--;)
		buf_add_str(&text, parts[random_below(ARRAY_SIZE(parts) - (with_dollars ? 0 : 3))]);
	return buf_detach(&text);
}

static void add_step(cJSON *steps, const char *type, const char *const *args)
{
	cJSON *step = json_add_object(steps, NULL);

	json_add_string(step, "type", type);
	json_add_strings(step, "args", args);
	json_add_string(step, "filesHash", HASH);
}

TEST(text_stays_text)
{
	for (int i = 0; i < 2000; i++) {
		AUTO(free) char *text = random_text(true);
		AUTO(free) char *value = random_text(false);
		AUTO(free) char *path = xasprintf("/%s", text);
		AUTO(free) char *climbing = xasprintf("../../%s", text);
		AUTO(cJSON_Delete) cJSON *steps = cJSON_CreateArray();
		AUTO(template_recipe_release) struct template_recipe recipe = { 0 };
		AUTO(build_plan_release) struct build_plan plan = { 0 };

		add_step(steps, "ENV", STRINGS("A", value, "B", "$A"));
		add_step(steps, "ENV", STRINGS("C", "${A}!"));
		add_step(steps, "WORKDIR", STRINGS(path));
		add_step(steps, "RUN", STRINGS(text, text));
		add_step(steps, "COPY", STRINGS(climbing, path, text));
		assert(plan_template(steps, &recipe, &plan));

		const struct build_stage *stage = plan.stages[1];
		const struct build_step *run = &stage->steps[1], *copy = &stage->steps[2];

		assert_int_equal(stage->env.count, 3);
		assert_string_equal(strlist_get_env(&stage->env, "A"), value);
		assert_string_equal(strlist_get_env(&stage->env, "B"), "");
		assert_string_equal(skip_prefix(strlist_get_env(&stage->env, "C"), value), "!");
		assert_string_equal(run->path, path);
		assert_string_equal(run->user, text);
		assert_string_equal(run->argv.items[run->argv.count - 1], text);
		assert_string_equal(copy->path, path);
		assert_string_equal(copy->user, text);
		assert_string_equal(copy->inputs->sources.items[0] + strlen("/5"),
				    strchr(text, '{') ? "" : path);
	}
}

/* Returns the new build's folder, or NULL. */
static char *add_build(const char *name, struct err *err)
{
	AUTO(stored_release) struct stored stored = { 0 };
	AUTO(strlist_release) struct strlist tags = { 0 };

	strlist_add(&tags, DEFAULT_TAG);

	AUTO(free) char *id =
		stored_add_build(&stored, "key", name, &tags, cJSON_CreateObject(), err);

	return id ? stored_build_dir(&stored, id) : NULL;
}

static void finish(const char *dir, uint64_t bytes)
{
	AUTO(free) char *content = path_join(dir, BUILD_CONTENT);
	AUTO(cJSON_Delete) cJSON *outcome = cJSON_CreateObject();
	struct err err;

	json_add_int(outcome, "bytes", (int64_t)bytes);
	assert_true(make_dirs(content, &err) && build_succeed(dir, outcome, &err));
}

static void assert_tag_means(const char *dir)
{
	AUTO(stored_release) struct stored stored = { 0 };
	struct err err;

	stored_tidy_all("key");
	assert_true(stored_open(&stored, "key", "a", &err));
	assert_string_equal(text_at(stored_resolve(&stored, DEFAULT_TAG, &err), "id"),
			    path_name(dir));
}

TEST(a_tag_means_its_last_ready_build)
{
	struct err err = { 0 };
	AUTO(free) char *first = add_build("a", &err);
	AUTO(free) char *second = add_build("a", &err);
	AUTO(free) char *killed = add_build("a", &err);
	AUTO(free) char *old_content = path_join(first, BUILD_CONTENT);
	AUTO(close) int log = build_begin(killed, &err);

	finish(first, 1);
	assert_int_equal(build_status(killed, NULL), BUILD_RUNNING);
	close_fd(&log);
	assert_int_equal(build_status(killed, NULL), BUILD_FAILED);
	assert_tag_means(first);
	finish(second, TEMPLATES_MAX_BYTES);
	assert_tag_means(second);
	assert_false(path_exists(old_content));
	assert_int_equal(build_status(first, NULL), BUILD_READY);
	assert_null(add_build("b", &err));
	assert_contains(err.message, "128");
}

TEST(uploads_are_bounded)
{
	struct err err = { 0 };
	struct upload *upload = upload_begin("key", HASH, &err);
	AUTO(close) int old = create_file("key/uploads/old", &err);

	assert_int_equal(ftruncate(old, UPLOADS_MAX_BYTES), 0);
	assert_true(upload_write(upload, "a", 1, &err) && upload_finish(upload, &err));
	assert_true(upload_exists("key", HASH) && !upload_exists("key", "old"));
	assert_false(upload_write(upload, "", UPLOAD_MAX_BYTES, &err));
	upload_free(upload);
}

int main(void)
{
	static char here[] = ".";
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_of_templates),
		cmocka_unit_test(text_stays_text),
		test_in_temp_dir(a_tag_means_its_last_ready_build),
		test_in_temp_dir(uploads_are_bounded),
	};

	gateway.dir = here;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
