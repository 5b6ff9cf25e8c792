// Kubecheck decodes manifests strictly into Kubernetes' own types. It is a
// module of its own, so that the product does not depend on them.
package main

import (
	"fmt"
	"os"
	"strings"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

func main() {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(apps.SchemeGroupVersion, &apps.Deployment{})
	scheme.AddKnownTypes(core.SchemeGroupVersion, &core.Service{})
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, path := range os.Args[1:] {
		if err := check(decoder, path); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", path, err)
			os.Exit(1)
		}
	}
}

func check(decoder runtime.Decoder, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for document := range strings.SplitSeq(string(data), "\n---\n") {
		if _, _, err := decoder.Decode([]byte(document), nil, nil); err != nil {
			return err
		}
	}
	return nil
}
