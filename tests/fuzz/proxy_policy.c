/* A policy that is accepted can be sent back, also after --allow has added to it. */
#include "tests/fuzz/fuzz.h"

#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/policy.h"

static void read_as_origins(const char *words)
{
	AUTO(cJSON_Delete) cJSON *document = cJSON_CreateObject();
	struct err err;

	json_add_array(document, "allow");
	if (!allow_add(document, words, &err))
		return;

	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, &err);

	assert(policy || strstr(err.message, "repeats") || strstr(err.message, "limit"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *words = xasprintf("%.*s", (int)size, size ? (const char *)data : "");
	struct err err;
	AUTO(cJSON_Delete) cJSON *document = json_parse(words, strlen(words), &err);
	AUTO(policy_release) struct policy *policy =
		document ? policy_parse(document, "/", &err) : NULL;

	read_as_origins(words);
	if (!policy)
		return 0;

	AUTO(policy_release) struct policy *again = policy_parse(policy->document, NULL, &err);

	assert(again || strstr(err.message, "16 KiB"));
	for (size_t i = 0; i < policy->rule_count; i++)
		assert(policy_find(policy, &policy->rules[i].origin) == &policy->rules[i]);
	return 0;
}
