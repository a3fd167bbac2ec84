/* manifests.yaml as a string. */
#include "util/embed.inc"

	.globl SYMBOL(manifests_yaml)
SYMBOL(manifests_yaml):
	.incbin "serve/gateway/kubernetes/manifests.yaml"
	.byte 0
