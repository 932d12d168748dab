package live

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheErrorOfADryRunIsARefusalOrInconclusiveOrNeither(t *testing.T) {
	const denied = `admission webhook "policy" denied the request: `
	for _, c := range []struct {
		code                  int32
		message               string
		refusal, inconclusive bool
	}{
		{code: 403, message: `pods is forbidden: User "a:b" cannot create resource "pods" in API group ""`, inconclusive: true},
		{code: 403, message: `pods "a" is forbidden: exceeded quota: q`, refusal: true},
		{code: 403, message: denied + "a user cannot create resource requests so large", refusal: true},
		{code: 500, message: denied + "no", refusal: true},
		{code: 400, message: denied + "not even in a dry run", refusal: true},
		{code: 400, message: `admission webhook "policy" does not support dry run`, inconclusive: true},
		{code: 500, message: `Internal error occurred: failed calling webhook "policy"`, inconclusive: true},
		{code: 404, message: `namespaces "new" not found`, inconclusive: true},
		{code: 422, message: `Pod "a" is invalid`, refusal: true},
		{code: 401, message: "Unauthorized"},
	} {
		err := &apierrors.StatusError{ErrStatus: metav1.Status{Code: c.code, Message: c.message}}
		if IsRefusal(err) != c.refusal || IsInconclusive(err) != c.inconclusive {
			t.Errorf("%d %s: refusal is %t, and inconclusive %t", c.code, c.message, IsRefusal(err), IsInconclusive(err))
		}
	}
}
