#include "vm/net/proxy/allow.h"

#include <ctype.h>

#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/rules.h"

static const char *const reads[] = { "GET", "HEAD", NULL };
static const char *const reads_and_audits[] = { "GET", "HEAD", "POST", NULL };

static const struct preset_rule {
	const char *preset;
	const char *url;
	const char *const *methods; /* NULL for all */
	const char *path_prefix;
} preset_rules[] = {
	{ "npm", "https://registry.npmjs.org", reads_and_audits },
	{ "npm", "https://registry.yarnpkg.com", reads_and_audits },
	{ "npm", "https://repo.yarnpkg.com", reads },
	{ "npm", "https://nodejs.org", reads },
	{ "npm", "https://unofficial-builds.nodejs.org", reads },
	{ "pypi", "https://pypi.org", reads },
	{ "pypi", "https://files.pythonhosted.org", reads },
	{ "pypi", "https://releases.astral.sh", reads },
	{ "apk", "https://dl-cdn.alpinelinux.org", reads },
	{ "apk", "http://dl-cdn.alpinelinux.org", reads },
	{ "apt", "http://deb.debian.org", reads },
	{ "apt", "https://deb.debian.org", reads },
	{ "apt", "http://security.debian.org", reads },
	{ "apt", "http://archive.ubuntu.com", reads },
	{ "apt", "http://security.ubuntu.com", reads },
	{ "apt", "http://ports.ubuntu.com", reads },
	{ "cargo", "https://index.crates.io", reads },
	{ "cargo", "https://static.crates.io", reads },
	{ "cargo", "https://crates.io", reads },
	{ "cargo", "https://static.rust-lang.org", reads },
	{ "cargo", "https://sh.rustup.rs", reads },
	{ "go", "https://proxy.golang.org", reads },
	{ "go", "https://sum.golang.org", reads },
	{ "go", "https://storage.googleapis.com", reads, "/proxy-golang-org-prod/" },
	{ "maven", "https://repo.maven.apache.org", reads },
	{ "maven", "https://repo1.maven.org", reads },
	{ "maven", "https://plugins.gradle.org", reads },
	{ "maven", "https://plugins-artifacts.gradle.org", reads },
	{ "rubygems", "https://rubygems.org", reads },
	{ "rubygems", "https://index.rubygems.org", reads },
	{ "huggingface", "https://huggingface.co", reads },
	{ "huggingface", "https://hf.co", reads },
	{ "huggingface", "https://cdn-lfs.hf.co", reads },
	{ "huggingface", "https://cdn-lfs-us-1.hf.co", reads },
	{ "huggingface", "https://cdn-lfs-eu-1.hf.co", reads },
	{ "huggingface", "https://*.cdn.hf.co", reads },
	{ "huggingface", "https://*.xethub.hf.co", reads },
	{ "github", "https://github.com" },
	{ "github", "https://api.github.com" },
	{ "github", "https://lfs.github.com" },
	{ "github", "https://github-cloud.s3.amazonaws.com" },
	{ "github", "https://codeload.github.com", reads },
	{ "github", "https://raw.githubusercontent.com", reads },
	{ "github", "https://objects.githubusercontent.com", reads },
	{ "github", "https://release-assets.githubusercontent.com", reads },
	{ "github", "https://github-cloud.githubusercontent.com", reads },
	{ "github", "https://media.githubusercontent.com", reads },
	{ "anthropic", "https://api.anthropic.com" },
	{ "anthropic", "https://console.anthropic.com" },
	{ "anthropic", "https://platform.claude.com" },
	{ "anthropic", "https://claude.ai" },
	{ "openai", "wss://api.openai.com" },
	{ "openai", "https://auth.openai.com" },
	{ "openai", "wss://chatgpt.com" },
};

/* An origin as typed. */
struct typed_origin {
	struct origin origin;
	bool subdomains;
	bool websocket;
	bool has_path;
};

static bool read_typed_origin(const char *typed, struct typed_origin *typed_origin)
{
	static const struct {
		const char *prefix;
		enum scheme scheme;
		bool websocket;
	} forms[] = {
		{ "http://", SCHEME_HTTP },     { "https://", SCHEME_HTTPS },
		{ "ws://", SCHEME_HTTP, true }, { "wss://", SCHEME_HTTPS, true },
		{ "tcp://", SCHEME_TCP },       { "", SCHEME_HTTPS },
	};
	AUTO(free) char *text = xstrdup(typed);
	const char *authority;
	size_t form = 0;

	for (char *at = text; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	while (!(authority = skip_prefix(text, forms[form].prefix)))
		form++;
	*typed_origin = (struct typed_origin){ .websocket = forms[form].websocket };
	if (skip_prefix(authority, "*.")) {
		typed_origin->subdomains = true;
		authority += 2;
	}

	size_t len = strcspn(authority, "/");

	typed_origin->has_path = authority[len] && authority[len + 1];
	return origin_from_authority(forms[form].scheme, authority, len, &typed_origin->origin) &&
	       !(typed_origin->subdomains &&
		 (typed_origin->origin.is_address || typed_origin->origin.scheme == SCHEME_TCP));
}

/* The origin's rule in the document; a new one if there was none. */
static cJSON *rule_for(cJSON *document, const struct origin *origin, bool *is_new)
{
	bool is_tunnel = origin->scheme == SCHEME_TCP;
	const char *key = is_tunnel ? "tunnel" : "origin";
	const char *value = is_tunnel ? origin_authority(origin) : origin->text;
	cJSON *rules = json_get(document, "allow");
	cJSON *rule;

	*is_new = false;
	cJSON_ArrayForEach(rule, rules) {
		const char *named = json_string(json_get(rule, key));

		if (named && streq(named, value))
			return rule;
	}
	*is_new = true;
	rule = json_add_object(rules, NULL);
	json_add_string(rule, key, value);
	return rule;
}

static void set_flag(cJSON *rule, const char *key)
{
	cJSON_DeleteItemFromObjectCaseSensitive(rule, key);
	json_add_bool(rule, key, true);
}

static void permit_addresses(cJSON *rule, const struct origin *origin, bool allow_private)
{
	if (json_get(rule, "allowCidrs") || cJSON_IsTrue(json_get(rule, "allowPrivate")))
		return;
	if (origin->is_address) {
		AUTO(free) char *itself =
			xasprintf("%s/%d", origin->host, strchr(origin->host, ':') ? 128 : 32);

		json_add_strings(rule, "allowCidrs", STRINGS(itself));
	} else if (streq(origin->host, "localhost") || streq(origin->host, HOST_ALIAS)) {
		json_add_strings(rule, "allowCidrs", STRINGS("127.0.0.0/8", "::1/128"));
	} else if (allow_private) {
		set_flag(rule, "allowPrivate");
	}
}

static void add_preset_rule(cJSON *document, const struct typed_origin *typed_origin,
			    const struct preset_rule *limits)
{
	bool is_new;
	cJSON *rule = rule_for(document, &typed_origin->origin, &is_new);

	if (!is_new)
		return;
	if (limits->methods)
		json_add_strings(rule, "methods", limits->methods);
	if (limits->path_prefix)
		json_add_strings(rule, "pathPrefixes", STRINGS(limits->path_prefix));
	if (typed_origin->websocket)
		set_flag(rule, "websocket");
	if (typed_origin->subdomains)
		set_flag(rule, "subdomains");
	permit_addresses(rule, &typed_origin->origin, !typed_origin->subdomains);
}

static bool add_preset(cJSON *document, const char *name)
{
	cJSON *rules = json_get(document, "allow");
	bool found = streq(name, PUBLIC_RULE);
	struct typed_origin typed_origin;

	if (found && !rules_find(rules, PUBLIC_RULE))
		json_add_bool(json_add_object(rules, NULL), PUBLIC_RULE, true);
	for (size_t i = 0; i < ARRAY_SIZE(preset_rules); i++) {
		if (streq(preset_rules[i].preset, name) &&
		    read_typed_origin(preset_rules[i].url, &typed_origin)) {
			add_preset_rule(document, &typed_origin, &preset_rules[i]);
			found = true;
		}
	}
	return found;
}

static bool add_origin(cJSON *document, const struct typed_origin *typed_origin, struct err *err)
{
	bool is_new;
	cJSON *rule = rule_for(document, &typed_origin->origin, &is_new);

	if (json_get(rule, "credential")) {
		err_set(err, ERR_INVALID, "cannot widen the rule for %s: it carries a credential",
			typed_origin->origin.text);
		return err_hint(err, "edit that rule in the policy instead");
	}
	cJSON_DeleteItemFromObjectCaseSensitive(rule, "methods");
	cJSON_DeleteItemFromObjectCaseSensitive(rule, "paths");
	cJSON_DeleteItemFromObjectCaseSensitive(rule, "pathPrefixes");
	if (typed_origin->websocket)
		set_flag(rule, "websocket");
	if (typed_origin->subdomains) {
		set_flag(rule, "subdomains");
		cJSON_DeleteItemFromObjectCaseSensitive(rule, "allowPrivate");
	}

	/* A certificate proves who answers at a private address. Nothing does for the other kinds.
	 */
	permit_addresses(rule, &typed_origin->origin,
			 typed_origin->origin.scheme == SCHEME_HTTPS &&
				 !cJSON_IsTrue(json_get(rule, "subdomains")));
	return true;
}

static bool refuse_preset(const char *word, struct err *err)
{
	const char *names[ARRAY_SIZE(preset_rules) + 2] = { PUBLIC_RULE };

	for (size_t i = 0; i < ARRAY_SIZE(preset_rules); i++)
		names[i + 1] = preset_rules[i].preset;

	const char *meant = nearest_word(word, names);

	err_set(err, ERR_INVALID, "cannot allow '%s': there is no such preset", word);
	if (meant)
		return err_hint(err, "did you mean '%s'?", meant);
	return err_hint(err, "the presets are " PRESET_NAMES "; for a host, write https://%s",
			word);
}

static bool add_word(cJSON *document, const char *word, struct err *err)
{
	struct typed_origin typed_origin;

	if (add_preset(document, word))
		return true;
	if (!strpbrk(word, ".:*") && !streq(word, "localhost"))
		return refuse_preset(word, err);
	if (!read_typed_origin(word, &typed_origin)) {
		err_set(err, ERR_INVALID, "cannot allow '%s': it is not an origin",
			strchr(word, '@') ? "a URL with a user" : word);
		if (!is_printable_ascii(word))
			return err_hint(err, "write such a name in its xn-- form");
		return err_hint(err, "write example.org, '*.example.org', http://localhost:8080, "
				     "wss://example.org or tcp://example.org:22");
	}
	if (typed_origin.has_path) {
		err_set(err, ERR_INVALID, "cannot allow '%s': an origin has no path", word);
		return err_hint(err, "allow all of %s, or use pathPrefixes in a policy file",
				typed_origin.origin.text);
	}
	return add_origin(document, &typed_origin, err);
}

bool allow_add(cJSON *document, const char *words, struct err *err)
{
	AUTO(free) char *copy = xstrdup(words);
	char *rest = copy;

	for (const char *word; (word = strsep(&rest, ", \t\n"));)
		if (*word && !add_word(document, word, err))
			return false;
	return true;
}

/* Whether the rule, as its name spells it, is for that origin; or with any_form, for its host. */
static bool rule_is_for(const cJSON *rule, const struct typed_origin *wanted, bool any_form)
{
	AUTO(free) char *name = rule_name(rule);
	struct typed_origin own;

	if (json_get(rule, PUBLIC_RULE) || !read_typed_origin(name, &own))
		return false;
	if (wanted->subdomains && is_subdomain(own.origin.host, wanted->origin.host))
		return any_form || own.origin.scheme == wanted->origin.scheme;
	return any_form ? streq(own.origin.host, wanted->origin.host)
			: streq(own.origin.text, wanted->origin.text);
}

static size_t remove_origin(cJSON *rules, const char *text, const struct typed_origin *wanted)
{
	size_t count = 0;
	const char *colon = strrchr(text, ':');
	bool any_form = !strstr(text, "://") && (!colon || strchr(colon, ']'));

	for (cJSON *rule = rules->child, *next; rule; rule = next) {
		next = rule->next;
		if (rule_is_for(rule, wanted, any_form)) {
			cJSON_Delete(cJSON_DetachItemViaPointer(rules, rule));
			count++;
		}
	}
	return count;
}

static bool check_closed(const cJSON *document, const char *word, const struct origin *origin,
			 struct err *err)
{
	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, err);
	const struct rule *wider = policy ? policy_find(policy, origin) : NULL;

	if (!wider)
		return policy;
	if (wider->is_public) {
		err_set(err, ERR_CONFLICT, "cannot deny %s alone: " PUBLIC_RULE " allows it", word);
		return err_hint(err, "deny " PUBLIC_RULE ", and allow the names that you need");
	}
	err_set(err, ERR_CONFLICT, "cannot deny %s alone: *.%s allows it", word,
		wider->origin.host);
	return err_hint(err, "deny '*.%s', and allow the names that you need", wider->origin.host);
}

static bool remove_word(cJSON *document, const char *word, bool strict, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *named = cJSON_CreateObject();
	const cJSON *rules = json_add_array(named, "allow"), *rule;
	bool is_preset = add_preset(named, word);
	size_t count = 0;

	if (streq(word, PUBLIC_RULE)) {
		count = rules_find(json_get(document, "allow"), word) != NULL;
		rules_remove(json_get(document, "allow"), word);
		rules = NULL;
	}
	if (!is_preset && !add_word(named, word, err))
		return false;
	cJSON_ArrayForEach(rule, rules) {
		AUTO(free) char *name = rule_name(rule);
		const char *text = is_preset ? name : word;
		struct typed_origin wanted;

		read_typed_origin(text, &wanted);
		count += remove_origin(json_get(document, "allow"), text, &wanted);
		if (strict && !check_closed(document, text, &wanted.origin, err))
			return false;
	}
	if (count || !strict)
		return true;
	err_set(err, ERR_NOT_FOUND, "cannot deny %s: no rule allows it", word);
	return err_hint(err, "`esq network status` lists what is allowed");
}

bool allow_remove(cJSON *document, const char *words, bool strict, struct err *err)
{
	AUTO(free) char *copy = xstrdup(words);
	char *rest = copy;

	for (const char *word; (word = strsep(&rest, ", \t\n"));)
		if (*word && !remove_word(document, word, strict, err))
			return false;
	return true;
}

bool allow_add_mirror(cJSON *document, const char *url, struct err *err)
{
	struct typed_origin typed_origin;

	if (!strstr(url, "://") || !read_typed_origin(url, &typed_origin) ||
	    typed_origin.subdomains || typed_origin.websocket ||
	    typed_origin.origin.scheme == SCHEME_TCP) {
		err_set(err, ERR_INVALID, "cannot use '%s' as a mirror",
			strchr(url, '@') ? "a URL with a user" : url);
		return err_hint(err, "give an http or https URL");
	}
	add_preset_rule(document, &typed_origin, &(struct preset_rule){ .methods = reads });
	return true;
}

bool allow_add_credential(cJSON *document, const char *url, const cJSON *credential,
			  struct err *err)
{
	const cJSON *variable = json_get(credential, "secretEnv");
	struct typed_origin typed_origin = { .websocket = true };
	bool is_new;
	cJSON *rule;

	if (!origin_from_url(url, &typed_origin.origin))
		return err_set(err, ERR_INVALID,
			       "it is no http or https URL with a lower-case host");
	cJSON_ArrayForEach(rule, json_get(document, "allow"))
		if (cJSON_Compare(json_get(json_get(rule, "credential"), "secretEnv"), variable,
				  true))
			cJSON_DeleteItemFromObjectCaseSensitive(rule, "credential");
	add_preset_rule(document, &typed_origin, &(struct preset_rule){ 0 });
	rule = rule_for(document, &typed_origin.origin, &is_new);
	if (json_get(rule, "credential"))
		return err_set(err, ERR_CONFLICT, "%s has a credential already",
			       typed_origin.origin.text);
	json_add(rule, "credential", cJSON_Duplicate(credential, true));
	return true;
}
