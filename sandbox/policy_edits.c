#include "sandbox/policy_edits.h"

#include "util/report.h"
#include "util/text.h"
#include "vm/net/network.h"
#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/rules.h"

/* Whether there was one. */
static bool drop_edit(struct sandbox_spec *spec, const char *name)
{
	bool had =
		rules_find(spec->grants.rules, name) || strlist_contains(&spec->grants.deny, name);

	rules_remove(spec->grants.rules, name);
	strlist_remove_text(&spec->grants.deny, name);
	return had;
}

void policy_edits_add(struct sandbox_spec *spec, const cJSON *before, const cJSON *after)
{
	AUTO(cJSON_Delete) cJSON *now = cJSON_Duplicate(json_get(after, "allow"), true);
	const cJSON *then = json_get(before, "allow"), *rule;

	rules_drop_lent_keys(now);
	if (!spec->grants.rules)
		spec->grants.rules = cJSON_CreateArray();
	cJSON_ArrayForEach(rule, then) {
		AUTO(free) char *name = rule_name(rule);

		if (rules_find(now, name))
			continue;
		drop_edit(spec, name);
		strlist_add(&spec->grants.deny, name);
	}
	cJSON_ArrayForEach(rule, now) {
		AUTO(free) char *name = rule_name(rule);

		if (cJSON_Compare(rule, rules_find(then, name), true))
			continue;
		strlist_remove_text(&spec->grants.deny, name);
		rules_put(spec->grants.rules, rule);
	}
}

/* A rule for subdomains that comes back must not stand in for a stricter one that stays denied. */
static void lift_denials_below(struct sandbox_spec *spec, const char *name)
{
	struct strlist *denied = &spec->grants.deny;
	size_t scheme_len = strcspn(name, ":") + strlen("://");
	AUTO(free) char *suffix = xasprintf(".%s", name + scheme_len);

	for (size_t i = denied->count; i--;)
		if (strncmp(denied->items[i], name, scheme_len) == 0 &&
		    has_suffix(denied->items[i], suffix))
			strlist_remove(denied, i);
}

/* The document with those rules, after it has allowed the words. */
static cJSON *allowing(const cJSON *rules, const char *words)
{
	cJSON *document = cJSON_CreateObject();

	json_add(document, "allow", rules ? cJSON_Duplicate(rules, true) : cJSON_CreateArray());
	allow_add(document, words, &(struct err){ 0 });
	return document;
}

bool policy_edits_deny(const struct sandbox_spec *spec, const char *origin)
{
	AUTO(cJSON_Delete) cJSON *document = allowing(NULL, origin);

	for (size_t i = 0; i < spec->grants.deny.count; i++)
		allow_remove(document, spec->grants.deny.items[i], false, &(struct err){ 0 });
	return !cJSON_GetArraySize(json_get(document, "allow"));
}

/* A denial stays under the new rule, since what it took away may be wider than the words. */
void policy_edits_allow(struct sandbox_spec *spec, const char *words)
{
	AUTO(cJSON_Delete) cJSON *named = allowing(NULL, words);
	AUTO(cJSON_Delete) cJSON *widened = allowing(spec->grants.rules, words);
	const cJSON *rule;

	if (!spec->grants.rules)
		spec->grants.rules = cJSON_CreateArray();
	cJSON_ArrayForEach(rule, json_get(named, "allow")) {
		AUTO(free) char *name = rule_name(rule);
		const cJSON *wide = rules_find(json_get(widened, "allow"), name);

		if (wide && (rules_find(spec->grants.rules, name) || policy_edits_deny(spec, name)))
			rules_put(spec->grants.rules, wide);
		if (cJSON_IsTrue(json_get(rule, "subdomains")))
			lift_denials_below(spec, name);
	}
}

void policy_edits_withdraw(struct sandbox_spec *spec, const char *words)
{
	AUTO(cJSON_Delete) cJSON *named = allowing(NULL, words);
	const cJSON *rule;

	cJSON_ArrayForEach(rule, json_get(named, "allow")) {
		AUTO(free) char *name = rule_name(rule);

		if (policy_edits_deny(spec, name) &&
		    cJSON_Compare(rule, rules_find(spec->grants.rules, name), true))
			rules_remove(spec->grants.rules, name);
	}
}

static cJSON *digest_rules(const cJSON *document)
{
	cJSON *digests = cJSON_CreateObject();
	const cJSON *rule;

	cJSON_ArrayForEach(rule, json_get(document, "allow")) {
		AUTO(free) char *name = rule_name(rule);
		AUTO(buf_release) struct buf text = { 0 };

		json_print(&text, rule);
		json_add_string(digests, name, short_digest(text.data, text.len).text);
	}
	return digests;
}

static void note_lost_edit(const char *name)
{
	report_note("the policy file has changed for %s, so it takes the place of your edit", name);
}

/* A rule that leaves the file must not uncover a wider one of --allow or the coding agent. */
static void deny_edits_that_left(struct sandbox_spec *spec, const cJSON *then, const cJSON *now)
{
	const cJSON *digest;

	cJSON_ArrayForEach(digest, then) {
		if (json_get(now, digest->string) ||
		    !rules_find(spec->grants.rules, digest->string))
			continue;
		drop_edit(spec, digest->string);
		strlist_add(&spec->grants.deny, digest->string);
		note_lost_edit(digest->string);
	}
}

static void drop_edits_that_changed(struct sandbox_spec *spec, const cJSON *rules,
				    const cJSON *then, const cJSON *now)
{
	const cJSON *rule;

	cJSON_ArrayForEach(rule, rules) {
		AUTO(free) char *name = rule_name(rule);

		if (cJSON_Compare(json_get(now, name), json_get(then, name), true))
			continue;
		if (drop_edit(spec, name))
			note_lost_edit(name);
		if (cJSON_IsTrue(json_get(rule, "subdomains")))
			lift_denials_below(spec, name);
	}
}

bool policy_edits_heed_file(struct sandbox_spec *spec, bool *changed, struct err *err)
{
	const struct network_options file_alone = { .policy_file = spec->grants.policy_file };
	cJSON *then = spec->record.policy_file;

	if (!file_alone.policy_file && !then)
		return true;

	AUTO(cJSON_Delete) cJSON *document = network_policy(&file_alone, err);
	AUTO(cJSON_Delete) cJSON *now = digest_rules(document);

	/* An empty object would be stored as unset, which stands for a file that was never read. */
	if (file_alone.policy_file)
		json_add_bool(now, "read", true);
	if (!document || cJSON_Compare(then, now, true))
		return document;
	if (then) {
		deny_edits_that_left(spec, then, now);
		drop_edits_that_changed(spec, json_get(document, "allow"), then, now);
	}
	cJSON_Delete(then);
	spec->record.policy_file = take_ptr(&now);
	return *changed = true;
}
