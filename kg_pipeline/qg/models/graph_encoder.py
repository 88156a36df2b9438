"""The graph encoder of GT-KBQG."""

import torch
from torch import Tensor, nn

from embeddings.relation_ids import count_directed_relations
from kg_pipeline.qg.data.batch import NUM_DIRECTIONS, GraphBatch, NodeRole
from kg_pipeline.qg.models.spec import NetworkSpec
from kg_pipeline.qg.settings import QGSettings


class NodeEmbedding(nn.Module):
    """Initial node states: a projection of the frozen vector, plus embeddings of the role and the relation.

    Args:
        spec: Determines the tables. The output size `dim` is `settings.graph_dim`.
    """

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        dim = spec.settings.graph_dim
        num_relation_ids = count_directed_relations(spec.num_relations) + 1  # id 0 is an unknown relation
        tables = [spec.vectors["entities"], spec.vectors["relations"]] if spec.vectors else []
        self.vector_projections = nn.ModuleList(nn.Linear(table.shape[1], dim, bias=False) for table in tables)
        self.role_embedding = nn.Embedding(len(NodeRole), dim)
        self.direction_embedding = nn.Embedding(NUM_DIRECTIONS, dim)
        self.relation_embedding = nn.Embedding(num_relation_ids, dim, padding_idx=0)
        nn.init.zeros_(self.relation_embedding.weight)  # a relation without training examples contributes nothing
        self.neighbor_relation_embedding = nn.Embedding(num_relation_ids, dim, padding_idx=0)
        self.dropout = nn.Dropout(spec.settings.dropout)

    def forward(self, graph: GraphBatch) -> Tensor:
        """Embed a batch.

        Args:
            graph: The subgraphs.

        Returns:
            Node states of shape (num_nodes, dim).
        """
        role_states = self.role_embedding(graph.roles)
        num_entity_nodes = len(graph.entity_vectors)
        entity_states = role_states[:num_entity_nodes]
        relation_states = role_states[num_entity_nodes:] + self.direction_embedding(graph.directions)
        core_ids, neighbor_ids = graph.relation_ids.tensor_split([len(graph.core_nodes)])
        core_embeddings = self.relation_embedding(core_ids) * role_states.shape[1] ** 0.5
        relation_states = relation_states + torch.cat([core_embeddings, self.neighbor_relation_embedding(neighbor_ids)])
        if self.vector_projections:
            entity_projection, relation_projection = self.vector_projections
            entity_states = entity_states + self.dropout(entity_projection(graph.entity_vectors))
            relation_states = relation_states + relation_projection(graph.relation_vectors)
        return torch.cat([entity_states, relation_states])


class GraphTransformerBlock(nn.Module):
    """Equations 1 to 5: x = LayerNorm(e + attention(e)), then LayerNorm(x + feed_forward(x)).

    Args:
        dim: The size of the node states.
        num_heads: The number of attention heads, which divides `dim`.
    """

    def __init__(self, dim: int, num_heads: int) -> None:
        from torch_geometric.nn import TransformerConv  # takes seconds to import, and the baselines do not need it

        super().__init__()
        self.attention = TransformerConv(dim, dim // num_heads, num_heads, root_weight=False)
        self.feed_forward = nn.Sequential(nn.Linear(dim, 2 * dim), nn.ReLU(), nn.Linear(2 * dim, dim))
        self.norms = nn.ModuleList([nn.LayerNorm(dim), nn.LayerNorm(dim)])

    def forward(self, source_states: Tensor, target_states: Tensor, edge_index: Tensor) -> Tensor:
        """Update the target nodes.

        Args:
            source_states: Shape (num_sources, dim).
            target_states: Shape (num_targets, dim).
            edge_index: Indices into the sources and the targets, of shape (2, num_edges).

        Returns:
            States of shape (num_targets, dim).
        """
        states = self.norms[0](target_states + self.attention((source_states, target_states), edge_index))
        return self.norms[1](states + self.feed_forward(states))


class GraphTransformer(nn.Module):
    """Attention over the subgraph of each triple. Without neighbors, it is the paper's encoder.

    Args:
        settings: `blocks` layers with `heads` attention heads, and node states of size `dim` = `graph_dim`.
    """

    def __init__(self, settings: QGSettings) -> None:
        super().__init__()
        dim = settings.graph_dim
        self.blocks = nn.ModuleList(GraphTransformerBlock(dim, settings.heads) for _ in range(settings.blocks))
        self.norm = nn.LayerNorm(dim)

    def forward(self, node_states: Tensor, graph: GraphBatch) -> Tensor:
        """Encode a batch.

        Args:
            node_states: Initial states of shape (num_nodes, dim).
            graph: The subgraphs.

        Returns:
            The states of each topic, relation and answer, of shape (batch_size, 3, dim).
        """
        *inner_blocks, last_block = self.blocks
        for block in inner_blocks:
            node_states = block(node_states, node_states, graph.edge_index)
        # Only the core nodes are returned, so the last block updates no others.
        core_nodes = graph.core_nodes.ravel()
        core_indices = core_nodes.new_full((len(node_states),), -1)
        core_indices[core_nodes] = torch.arange(len(core_nodes), device=core_nodes.device)
        edge_index = torch.stack([graph.edge_index[0], core_indices[graph.edge_index[1]]])
        core_states = last_block(node_states, node_states[core_nodes], edge_index[:, edge_index[1] >= 0])
        return self.norm(core_states).unflatten(0, graph.core_nodes.shape)
