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

void policy_edits_lift_denials(struct sandbox_spec *spec, const char *words)
{
	AUTO(cJSON_Delete) cJSON *named = cJSON_CreateObject();
	const cJSON *rules = json_add_array(named, "allow"), *rule;

	allow_add(named, words, &(struct err){ 0 });
	cJSON_ArrayForEach(rule, rules) {
		AUTO(free) char *name = rule_name(rule);

		strlist_remove_text(&spec->grants.deny, name);
		if (cJSON_IsTrue(json_get(rule, "subdomains")))
			lift_denials_below(spec, name);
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

static void drop_edits_where_different(struct sandbox_spec *spec, const cJSON *one,
				       const cJSON *other)
{
	const cJSON *digest;

	cJSON_ArrayForEach(digest, one)
		if (!cJSON_Compare(digest, json_get(other, digest->string), true) &&
		    drop_edit(spec, digest->string))
			report_note("the policy file has changed for %s, so it takes the place of "
				    "your edit",
				    digest->string);
}

bool policy_edits_heed_file(struct sandbox_spec *spec, bool *changed, struct err *err)
{
	const struct network_options file_alone = { .policy_file = spec->grants.policy_file };
	cJSON *then = spec->record.policy_file, *rule;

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
		drop_edits_where_different(spec, then, now);
		drop_edits_where_different(spec, now, then);
		cJSON_ArrayForEach(rule, json_get(document, "allow")) {
			AUTO(free) char *name = rule_name(rule);

			if (cJSON_IsTrue(json_get(rule, "subdomains")) &&
			    !cJSON_Compare(json_get(now, name), json_get(then, name), true))
				lift_denials_below(spec, name);
		}
	}
	cJSON_Delete(then);
	spec->record.policy_file = take_ptr(&now);
	return *changed = true;
}
