package why

import (
	"fmt"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// Owner describes a Job or a custom resource, whose controller an Explainer cannot ask what it is waiting for.
type Owner struct {
	Ref cluster.Ref
	// Wanted is how many pods it should have. Active and Available count those that it has.
	Wanted, Active, Available int
	// Pods are those of its pods that may be at fault.
	Pods []*cluster.Pod
	// Refusal is the API server's answer to the last create that it refused, or "".
	Refusal string
}

// ExplainOwner explains an owner by its pods alone.
func (e *Explainer) ExplainOwner(owner Owner) Explanation {
	return e.collectUnread(func() Explanation {
		causes := e.explainPods(owner.Pods, noQualifier, 0)
		if missing := owner.Wanted - owner.Active; missing > 0 && owner.Refusal != "" {
			message := fmt.Sprintf("%d of its pods cannot be created", missing)
			causes = append(causes, explainRefusedCreate(message, owner.Refusal, time.Time{}))
		}
		summary := fmt.Sprintf("%d of %s %s available",
			owner.Available, text.Count(owner.Wanted, "pod"), text.Plural(owner.Wanted, "is", "are"))
		return newExplanation(owner.Ref, summary, causes...)
	})
}
