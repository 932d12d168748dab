package plugins

import (
	"iter"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/scheduler"
)

// ImageLocality prefers nodes that already have a pod's images. An image's size is scaled by the fraction of
// nodes that have it, so that the only node with an image does not attract every pod.
type ImageLocality struct {
	dependsOnDomains
	readsRestOfSpec
	// sizesByImage maps an image name, and then a node name, to the size in bytes of the image on that node.
	sizesByImage overlay.Map[string, map[string]int64]
}

// NewImageLocality returns the plugin, which learns of images through ObserveNode.
func NewImageLocality() *ImageLocality { return &ImageLocality{} }

// Inherit implements scheduling.PluginHeir.
func (p *ImageLocality) Inherit(original scheduler.Plugin) {
	p.sizesByImage = original.(*ImageLocality).sizesByImage.Fork()
}

// Name implements scheduler.Plugin.
func (*ImageLocality) Name() string { return "ImageLocality" }

// ObserveNode implements scheduling.NodeObserver.
func (p *ImageLocality) ObserveNode(old, node *corev1.Node) {
	if old != nil && node != nil && scheduling.SameImages(old, node) {
		return
	}
	for name := range imagesOn(old) {
		sizes := p.sizesByImage.Edit(name, maps.Clone)
		delete(sizes, old.Name)
		if len(sizes) == 0 {
			p.sizesByImage.Delete(name)
		}
	}
	for name, size := range imagesOn(node) {
		sizes := p.sizesByImage.Edit(name, maps.Clone)
		if sizes == nil {
			sizes = map[string]int64{}
			p.sizesByImage.Set(name, sizes)
		}
		sizes[node.Name] = size
	}
}

// imagesOn yields each name of each image in the node's status, with its size. The node may be nil.
func imagesOn(node *corev1.Node) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		if node == nil {
			return
		}
		for _, image := range node.Status.Images {
			for _, name := range image.Names {
				if !yield(name, image.SizeBytes) {
					return
				}
			}
		}
	}
}

// forEachImage visits the images of the pod's containers and image volumes. A name without a tag gets ":latest",
// as it has in a node's status.
func forEachImage(spec *corev1.PodSpec, visit func(name string)) {
	visitTagged := func(name string) {
		if !strings.Contains(name[strings.LastIndexByte(name, '/')+1:], ":") {
			name += ":latest"
		}
		visit(name)
	}
	for i := range spec.InitContainers {
		visitTagged(spec.InitContainers[i].Image)
	}
	for i := range spec.Containers {
		visitTagged(spec.Containers[i].Image)
	}
	for i := range spec.Volumes {
		if image := spec.Volumes[i].Image; image != nil {
			visitTagged(image.Reference)
		}
	}
}

// Stamp implements scheduler.Stamped. It is one if any node has any of the pod's images, and else zero. That
// decides whether PreScore returns a scorer, and a scorer reads everything else from the shared index.
func (p *ImageLocality) Stamp(pod *scheduler.Shape) uint64 {
	var known uint64
	forEachImage(&pod.Pod.Spec, func(name string) {
		if p.sizesByImage.Get(name) != nil {
			known = 1
		}
	})
	return known
}

// PreScore implements scheduler.ScorePlugin.
func (p *ImageLocality) PreScore(pod *scheduler.Shape, nodes scheduler.Cluster) scheduler.Scorer {
	if p.Stamp(pod) == 0 {
		return nil
	}
	s := &imageScorer{sizesByImage: &p.sizesByImage, nodeCount: float64(len(nodes.Nodes()))}
	forEachImage(&pod.Pod.Spec, func(name string) { s.images = append(s.images, name) })
	return s
}

type imageScorer struct {
	sizesByImage *overlay.Map[string, map[string]int64]
	images       []string
	nodeCount    float64
}

// Track has nothing to do, because ObserveNode keeps one index for all shapes.
func (*imageScorer) Track(*scheduler.Node) {}

// These implement scheduling.SelectiveTracker, since no pod affects the scores.
func (*imageScorer) IsSelective() bool                                          { return true }
func (*imageScorer) VisitCounted(*scheduling.Residents, func(*scheduler.Shape)) {}

func (s *imageScorer) Class(node *scheduler.Node) uint64 {
	var class uint64
	for _, name := range s.images {
		class = scheduling.Mix(class, uint64(s.sizesByImage.Get(name)[node.Object.Name]))
	}
	return class
}

func (s *imageScorer) Score(node *scheduler.Node) int64 {
	// A total of up to minBytes scores zero. The score reaches its maximum at maxBytesPerImage for each image.
	const minBytes, maxBytesPerImage = 23 << 20, 1000 << 20
	var present int64
	for _, name := range s.images {
		sizeByNode := s.sizesByImage.Get(name)
		fractionOfNodes := float64(len(sizeByNode)) / s.nodeCount
		present += int64(float64(sizeByNode[node.Object.Name]) * fractionOfNodes)
	}
	maxBytes := maxBytesPerImage * int64(len(s.images))
	present = min(max(present, minBytes), maxBytes)
	return scheduler.MaxScore * (present - minBytes) / (maxBytes - minBytes)
}
