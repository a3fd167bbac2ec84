#include "serve/gateway/kubernetes/manifests.h"

#include "util/text.h"

#define SECRET_MARK "---\n# The store's"

extern const char manifests_yaml[];

/* JSON is YAML too, so each ${NAME} becomes the JSON of that value, whatever it holds. */
static void fill_in(struct buf *out, const char *text, const cJSON *values)
{
	for (const char *mark; (mark = strstr(text, "${")); text = strchr(mark, '}') + 1) {
		AUTO(free) char *name = xstrndup(mark + 2, strcspn(mark + 2, "}"));

		buf_add(out, text, (size_t)(mark - text));
		json_print(out, json_get(values, name));
	}
	buf_add_str(out, text);
}

static void add_words(cJSON *values, const char *name, const char *const *first,
		      const struct strlist *more)
{
	cJSON *words = json_add_strings(values, name, first);

	for (size_t i = 0; i < more->count; i++)
		json_add_string(words, NULL, more->items[i]);
}

void manifests_print(struct buf *out, const struct deployment *deployment)
{
	const struct strlist *variables = &deployment->store_variables;
	AUTO(cJSON_Delete) cJSON *values = cJSON_CreateObject();
	AUTO(buf_release) struct buf all = { 0 };
	AUTO(free) char *text = xstrndup(
		manifests_yaml,
		variables->count ? strlen(manifests_yaml)
				 : (size_t)(strstr(manifests_yaml, SECRET_MARK) - manifests_yaml));
	cJSON *devices = json_add_object(values, "DEVICES");

	if (deployment->kvm_resource)
		json_add_int(devices, deployment->kvm_resource, 1);
	json_add_string(values, "ACCEL", deployment->kvm_resource ? "kvm" : "tcg");
	json_add_string(values, "NAMESPACE", deployment->namespace);
	json_add_string(values, "IMAGE", deployment->image);
	add_words(values, "POD_WORDS", STRINGS("gateway", "pod"), &deployment->pod_words);

	/* A gateway reads the PodTemplate as it starts, so a change to that must restart it. */
	json_print(&all, values);
	json_add_string(values, "DIGEST", short_digest(all.data, all.len).text);
	json_add_int(values, "REPLICAS", deployment->replicas);
	add_words(values, "GATEWAY_WORDS",
		  STRINGS("gateway", "--kubernetes", "--listen=0.0.0.0", "--insecure"),
		  &deployment->gateway_words);
	json_add_strings(values, "GOING_OUT",
			 STRINGS("build", deployment->sandboxes_go_out ? "sandbox" : NULL));

	cJSON *secret = json_add_object(values, "STORE");

	for (size_t i = 0; i < variables->count; i += 2)
		json_add_string(secret, variables->items[i], variables->items[i + 1]);
	fill_in(out, text, values);
}
